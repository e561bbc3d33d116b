#include "unwind/cfi/cfi.h"

#include <dwarf.h>

#include "base/containers/map.h"
#include "unwind/cfi/eh_frame.h"
#include "unwind/cfi/separate_frames.h"

enum { MOST_CACHED_ROWS = 2048 };

struct row {
	bool is_signal_frame, is_root;
	struct expression cfa;
	struct expression registers[REGISTER_COUNT]; // empty for one that the function does not save
	Dwarf_Op storage[REGISTER_COUNT + 1][3];
};

struct cfi {
	Dwarf_CFI *eh_frame, *debug_frame;
	Dwarf *dwarf;
	bool tried_debug_frame;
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

// Gives NULL if there is none. The caller frees it.
static Dwarf_Frame *find_frame(struct image *image, uint64_t address, bool uses_eh_frame, bool uses_debug_frame)
{
	Dwarf_Frame *frame;
	if (uses_eh_frame && dwarf_cfi_addrframe(cfi_of(image)->eh_frame, address, &frame) == 0)
		return frame;
	return uses_debug_frame && dwarf_cfi_addrframe(debug_frame_of(image), address, &frame) == 0 ? frame : NULL;
}

// Frees the frame, which may be NULL.
static bool decode_row(Dwarf_Frame *frame, struct row *row)
{
	bool filled = frame && fill_row(frame, row);
	free(frame);
	return filled;
}

Dwarf_Frame *cfi_frame(struct image *image, uint64_t address)
{
	return find_frame(image, address, true, true);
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

static const struct rule complex_rule = {.kind = RULE_COMPLEX, .from_cfi = true};

static struct rule rule_of_plain_row(const struct plain_row *row)
{
	int64_t cfa_offset = row->cfa_offset, pc_offset = row->return_offset;
	if (row->is_root)
		return (struct rule){.kind = RULE_ROOT, .from_cfi = true};
	if ((row->cfa_register != REGISTER_SP && row->cfa_register != REGISTER_FP) ||
	    cfa_offset != (int32_t)cfa_offset || row->fp_offset != (int32_t)row->fp_offset ||
	    pc_offset != (HAS_LINK_REGISTER ? (int32_t)pc_offset : -WORD))
		return complex_rule;
	// The CFI of glibc's lazy binder on aarch64 leaves out what the PLT has pushed.
	if (pc_offset > 0)
		return (struct rule){(int32_t)(cfa_offset + pc_offset + WORD), 0, -WORD, RULE_FROM_SP};
	return (struct rule){(int32_t)cfa_offset, (int32_t)row->fp_offset, (int32_t)pc_offset,
	                     row->cfa_register == REGISTER_SP ? RULE_FROM_SP : RULE_FROM_FP, true};
}

static struct rule rule_of_frame(Dwarf_Frame *frame)
{
	struct row row;
	if (!decode_row(frame, &row))
		return (struct rule){.kind = RULE_NONE};
	const Dwarf_Op *cfa = row.cfa.operations;
	struct expression pc = row.registers[REGISTER_RETURN], fp = row.registers[REGISTER_FP];
	struct plain_row plain = {cfa->number, (int64_t)cfa->number2, .is_root = row.is_root};
	bool is_plain = !row.is_signal_frame && row.cfa.count == 1 && cfa->atom == DW_OP_bregx &&
	                (!pc.count || is_in_slot(pc, &plain.return_offset)) &&
	                (!fp.count || is_in_slot(fp, &plain.fp_offset)) && is_cfa(row.registers[REGISTER_SP]);
	return is_plain || row.is_root ? rule_of_plain_row(&plain) : complex_rule;
}

struct rule cfi_rule_by_libdw(struct image *image, uint64_t address)
{
	return rule_of_frame(find_frame(image, address, true, false));
}

struct rule cfi_rule(struct image *image, uint64_t address, bool uses_debug_frame)
{
	struct plain_row row;
	// libdw takes its sections now, since the file may have changed by the first unusual row.
	enum eh_answer answer = cfi_of(image)->eh_frame ? eh_frame_row(image, address, &row) : EH_UNUSUAL;
	if (answer == EH_FOUND)
		return rule_of_plain_row(&row);
	// For an address that no FDE covers, libdw may read and keep them all.
	return rule_of_frame(find_frame(image, address, answer == EH_UNUSUAL, uses_debug_frame));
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
	if (!decode_row(cfi_frame(image, address), row)) {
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

uint64_t cfi_next_function(struct image *image, uint64_t start)
{
	return max_u64(eh_frame_start_after(image, start), start);
}

bool cfi_function_start(struct image *image, uint64_t address, uint64_t *start)
{
	uint64_t end;
	enum eh_answer answer = eh_frame_function(image, address, start, &end);
	if (answer != EH_UNUSUAL)
		return answer == EH_FOUND;
	// libdw searches the same table, but does not say what it found.
	uint64_t nearest = eh_frame_start_up_to(image, address);
	Dwarf_Frame *frame = nearest ? find_frame(image, address, true, false) : NULL;
	if (!frame)
		return false;
	free(frame);
	*start = nearest;
	return true;
}
