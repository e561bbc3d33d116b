#include "unwind/cfi/cfi.h"

#include <dwarf.h>

#include "base/containers/cursor.h"
#include "base/containers/map.h"
#include "unwind/cfi/separate_frames.h"

enum { MOST_CACHED_ROWS = 2048, LARGEST_SEARCH_TABLE = 256 << 20 };

struct row {
	bool is_signal_frame, is_root;
	struct expression cfa;
	struct expression registers[REGISTER_COUNT]; // empty for one that the function does not save
	Dwarf_Op storage[REGISTER_COUNT + 1][3];
};

struct cfi {
	Dwarf_CFI *eh_frame, *debug_frame;
	Dwarf *dwarf;
	bool tried_debug_frame, tried_search_table;
	ARRAY(uint64_t) function_starts;
	struct map rows;
};

static void load(struct image *image, void *table)
{
	Elf *elf = image_elf(image);
	((struct cfi *)table)->eh_frame = elf ? dwarf_getcfi_elf(elf) : NULL;
}

static void clear(void *table)
{
	struct cfi *cfi = table;
	map_free_with_values(&cfi->rows);
	array_free(&cfi->function_starts);
	dwarf_cfi_end(cfi->eh_frame);
	dwarf_end(cfi->dwarf);
}

static struct cfi *cfi_of(struct image *image)
{
	static const struct image_table_type type = {sizeof(struct cfi), load, clear};
	return image_table(image, &type);
}

static Dwarf_CFI *debug_frame_of(struct image *image)
{
	struct cfi *cfi = cfi_of(image);
	GElf_Shdr header;
	if (!cfi->tried_debug_frame && image_section(image, ".debug_frame", &header)) {
		cfi->dwarf = dwarf_begin_elf(image->elf, DWARF_C_READ, NULL);
		cfi->debug_frame = dwarf_getcfi(cfi->dwarf);
	}
	cfi->tried_debug_frame = true;
	return cfi->debug_frame ? cfi->debug_frame : separate_frames_of(image);
}

static bool fill_row(Dwarf_Frame *frame, struct row *row)
{
	if (dwarf_frame_info(frame, NULL, NULL, &row->is_signal_frame) != REGISTER_RETURN ||
	    dwarf_frame_cfa(frame, &row->cfa.operations, &row->cfa.count) || !row->cfa.count)
		return false;
	// A lone operation lives in the frame, which is about to be freed.
	if (row->cfa.count == 1) {
		row->storage[REGISTER_COUNT][0] = row->cfa.operations[0];
		row->cfa.operations = row->storage[REGISTER_COUNT];
	}
	for (int i = 0; i < REGISTER_COUNT; i++) {
		struct expression *saved = &row->registers[i];
		if (dwarf_frame_register(frame, i, row->storage[i], &saved->operations, &saved->count))
			return false;
	}
	// libdw marks "undefined" by an empty expression that is not NULL.
	row->is_root = !row->registers[REGISTER_RETURN].count && row->registers[REGISTER_RETURN].operations;
	return true;
}

static bool decode_row(struct image *image, uint64_t address, bool uses_debug_frame, struct row *row)
{
	Dwarf_Frame *frame;
	if (dwarf_cfi_addrframe(cfi_of(image)->eh_frame, address, &frame) &&
	    (!uses_debug_frame || dwarf_cfi_addrframe(debug_frame_of(image), address, &frame)))
		return false;
	bool filled = fill_row(frame, row);
	free(frame);
	return filled;
}

Dwarf_Frame *cfi_frame(struct image *image, uint64_t address)
{
	Dwarf_Frame *frame;
	return dwarf_cfi_addrframe(cfi_of(image)->eh_frame, address, &frame) &&
	               dwarf_cfi_addrframe(debug_frame_of(image), address, &frame)
	           ? NULL
	           : frame;
}

// Whether the register is saved at a constant offset from the CFA.
static bool is_in_slot(struct expression saved, int64_t *offset)
{
	if (saved.count != 2 || saved.operations[0].atom != DW_OP_call_frame_cfa ||
	    saved.operations[1].atom != DW_OP_plus_uconst)
		return false;
	*offset = (int64_t)saved.operations[1].number;
	return true;
}

static bool is_cfa(struct expression saved)
{
	return !saved.count || (saved.count == 2 && saved.operations[0].atom == DW_OP_call_frame_cfa &&
	                        saved.operations[1].atom == DW_OP_stack_value);
}

struct rule cfi_rule(struct image *image, uint64_t address, bool uses_debug_frame)
{
	struct row row;
	if (!decode_row(image, address, uses_debug_frame, &row))
		return (struct rule){.kind = RULE_NONE};
	if (row.is_root)
		return (struct rule){.kind = RULE_ROOT, .from_cfi = true};

	const Dwarf_Op *cfa = row.cfa.operations;
	int64_t cfa_offset = (int64_t)cfa->number2, pc_offset = 0, fp_offset = 0;
	bool simple_cfa = row.cfa.count == 1 && cfa->atom == DW_OP_bregx && cfa_offset == (int32_t)cfa_offset &&
	                  (cfa->number == REGISTER_SP || cfa->number == REGISTER_FP);
	bool simple_pc = is_in_slot(row.registers[REGISTER_RETURN], &pc_offset)
	                     ? pc_offset == (HAS_LINK_REGISTER ? (int32_t)pc_offset : -WORD)
	                     : HAS_LINK_REGISTER && !row.registers[REGISTER_RETURN].count;
	bool simple_fp = !row.registers[REGISTER_FP].count ||
	                 (is_in_slot(row.registers[REGISTER_FP], &fp_offset) && fp_offset == (int32_t)fp_offset);
	if (row.is_signal_frame || !simple_cfa || !simple_pc || !simple_fp || !is_cfa(row.registers[REGISTER_SP]))
		return (struct rule){.kind = RULE_COMPLEX, .from_cfi = true};
	// The CFI of glibc's lazy binder on aarch64 leaves out what the PLT has pushed.
	if (pc_offset > 0)
		return (struct rule){(int32_t)(cfa_offset + pc_offset + WORD), 0, -WORD, RULE_FROM_SP};
	return (struct rule){(int32_t)cfa_offset, (int32_t)fp_offset, (int32_t)pc_offset,
	                     cfa->number == REGISTER_SP ? RULE_FROM_SP : RULE_FROM_FP, true};
}

static const struct row *cached_row(struct image *image, uint64_t address)
{
	struct map *rows = &cfi_of(image)->rows;
	struct row *row = map_get_pointer(rows, address, 0);
	if (row)
		return row;
	if (rows->count == MOST_CACHED_ROWS)
		map_free_with_values(rows);
	row = must_new(struct row);
	if (!decode_row(image, address, true, row)) {
		free(row);
		return NULL;
	}
	map_put_pointer(rows, address, 0, row);
	return row;
}

enum evaluation cfi_step(struct image *image, uint64_t address, const struct stack_memory *memory,
                         struct registers *registers, bool *was_signal_frame)
{
	const struct row *row = cached_row(image, address);
	if (!row || (!HAS_LINK_REGISTER && !row->registers[REGISTER_RETURN].count))
		return EVALUATION_INVALID;
	if (!row->registers[REGISTER_RETURN].count && !register_is_known(registers, REGISTER_RETURN))
		return EVALUATION_LACKS_REGISTER;
	struct expression_inputs inputs = {registers, memory, 0};
	uint64_t cfa;
	enum evaluation status = expression_value(row->cfa, &inputs, &cfa);
	if (status != EVALUATED)
		return status;
	inputs.cfa = cfa;

	struct registers caller = *registers;
	caller.known &= CALLEE_SAVED_REGISTERS;
	register_set(&caller, REGISTER_SP, cfa);
	for (unsigned i = 0; i < REGISTER_COUNT; i++) {
		if (!row->registers[i].count)
			continue;
		uint64_t value;
		status = expression_contents(row->registers[i], &inputs, &value);
		if (status == EVALUATED)
			register_set(&caller, i, value);
		else if (i == REGISTER_RETURN || i == REGISTER_SP)
			return status;
		else
			caller.known &= ~REGISTER_BIT(i);
	}
	caller.known &= ~REGISTER_BIT(REGISTER_RETURN);
	register_set(&caller, REGISTER_PC, plain_address(caller.value[REGISTER_RETURN]));
	*registers = caller;
	*was_signal_frame = row->is_signal_frame;
	return EVALUATED;
}

// libdw searches this table but does not say what it found. Every linker writes it in one encoding.
static void load_search_table(struct image *image, struct cfi *cfi, const GElf_Phdr *segment)
{
	static const uint8_t usual_header[] = {1, DW_EH_PE_pcrel | DW_EH_PE_sdata4, DW_EH_PE_udata4,
	                                       DW_EH_PE_datarel | DW_EH_PE_sdata4};
	size_t size = min_u64(min_u64(segment->p_filesz, image->identity.size), LARGEST_SEARCH_TABLE);
	uint8_t *bytes = must_calloc(size, 1);
	struct cursor table = cursor_over(bytes, image_read(image, segment->p_vaddr, bytes, size));
	if (table.left > sizeof usual_header && memcmp(bytes, usual_header, sizeof usual_header) == 0) {
		cursor_take(&table, sizeof usual_header + 4);
		for (uint64_t count = cursor_fixed(&table, 4); count && table.left >= 8; count--)
			array_push(&cfi->function_starts, segment->p_vaddr + (uint64_t)(int32_t)cursor_fixed(&table, 8));
	}
	free(bytes);
}

// How many FDEs begin at or before the address.
static size_t functions_up_to(struct image *image, uint64_t address)
{
	struct cfi *cfi = cfi_of(image);
	if (!cfi->tried_search_table) {
		cfi->tried_search_table = true;
		array_each (segment, &image->segments)
			if (segment->p_type == PT_GNU_EH_FRAME && !cfi->function_starts.count)
				load_search_table(image, cfi, segment);
	}
	return array_count_up_to(&cfi->function_starts, address);
}

uint64_t cfi_next_function(struct image *image, uint64_t start)
{
	size_t next = functions_up_to(image, start);
	const struct cfi *cfi = cfi_of(image);
	return next < cfi->function_starts.count ? cfi->function_starts.items[next] : start;
}

bool cfi_function_start(struct image *image, uint64_t address, uint64_t *start)
{
	size_t low = functions_up_to(image, address);
	struct cfi *cfi = cfi_of(image);
	Dwarf_Frame *frame;
	if (!low || dwarf_cfi_addrframe(cfi->eh_frame, address, &frame))
		return false;
	free(frame);
	*start = cfi->function_starts.items[low - 1];
	return true;
}
