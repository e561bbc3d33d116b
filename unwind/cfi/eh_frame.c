#include "unwind/cfi/eh_frame.h"

#include <dwarf.h>

#include "base/containers/cursor.h"
#include "unwind/arch/machine.h"

enum {
	LARGEST_SEARCH_TABLE = 256 << 20,
	MOST_REMEMBERED = 8,
	RELATIVE_32_BITS = DW_EH_PE_pcrel | DW_EH_PE_sdata4,
	NO_REGISTER = -1,
};

// Both count from the start of .eh_frame_hdr.
struct entry {
	int32_t start, fde;
};

struct search_table {
	struct {
		uint8_t encodings[4];
		uint32_t section, count;
		struct entry entries[];
	} * header;
	size_t count;
	uint64_t address;
	struct cursor section; // empty if the file has no header for it
	uint64_t section_address;
};

struct cie {
	uint64_t code_factor, data_factor, return_register;
	bool is_signal_frame;
	struct cursor instructions;
};

struct fde {
	uint64_t start, end;
	struct cie cie;
	struct cursor instructions;
};

// Every linker writes the table in one encoding.
static void load_entries(struct image *image, struct search_table *table, const GElf_Phdr *segment)
{
	static const uint8_t usual[] = {1, RELATIVE_32_BITS, DW_EH_PE_udata4, DW_EH_PE_datarel | DW_EH_PE_sdata4};
	size_t size = min_u64(min_u64(segment->p_filesz, image->identity.size), LARGEST_SEARCH_TABLE);
	table->address = segment->p_vaddr;
	table->header = must_calloc(size + sizeof *table->header, 1);
	size = image_read(image, segment->p_vaddr, table->header, size);
	if (memcmp(table->header->encodings, usual, sizeof usual) == 0)
		table->count =
		    min_u64(table->header->count, saturating_sub(size, sizeof *table->header) / sizeof(struct entry));
}

static void load(struct image *image, void *context)
{
	struct search_table *table = context;
	GElf_Shdr header;
	Elf_Scn *section = image_section(image, ".eh_frame", &header);
	// libdw asks for the same, so libelf keeps one copy.
	const Elf_Data *data = section ? elf_rawdata(section, NULL) : NULL;
	if (data && data->d_buf) {
		table->section = cursor_over(data->d_buf, data->d_size);
		table->section_address = header.sh_addr;
	}
	array_each (segment, &image->segments)
		if (segment->p_type == PT_GNU_EH_FRAME && !table->header)
			load_entries(image, table, segment);
}

static void clear(void *table)
{
	free(((struct search_table *)table)->header);
}

static const struct search_table *table_of(struct image *image)
{
	static const struct image_table_type type = {sizeof(struct search_table), load, clear};
	return image_table(image, &type);
}

static uint64_t start_of(const struct search_table *table, size_t index)
{
	return table->address + (uint64_t)table->header->entries[index].start;
}

static size_t count_up_to(const struct search_table *table, uint64_t address)
{
	size_t low = 0;
	for (size_t high = table->count; low < high;) {
		size_t middle = low + (high - low) / 2;
		if (start_of(table, middle) <= address)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

uint64_t eh_frame_start_up_to(struct image *image, uint64_t address)
{
	const struct search_table *table = table_of(image);
	size_t count = count_up_to(table, address);
	return count ? start_of(table, count - 1) : 0;
}

uint64_t eh_frame_start_after(struct image *image, uint64_t address)
{
	const struct search_table *table = table_of(image);
	size_t count = count_up_to(table, address);
	return count < table->count ? start_of(table, count) : 0;
}

// What follows the length of a CIE or an FDE. The mark of a 64-bit length overruns.
static struct cursor record_at(const struct search_table *table, uint64_t offset)
{
	struct cursor rest = table->section;
	cursor_take(&rest, offset);
	return cursor_take(&rest, cursor_fixed(&rest, 4));
}

static bool skip_personality(struct cursor *data)
{
	unsigned encoding = cursor_byte(data), format = encoding & 7;
	cursor_take(data, format == DW_EH_PE_udata4 ? 4 : 8);
	return (format == DW_EH_PE_udata4 || format == DW_EH_PE_udata8) && (encoding & 0x70) != DW_EH_PE_aligned;
}

static bool read_cie(struct cursor record, struct cie *cie)
{
	if (cursor_fixed(&record, 4) != 0 || cursor_byte(&record) != 1)
		return false;
	const char *letter = cursor_string(&record);
	*cie = (struct cie){.code_factor = cursor_uleb(&record)};
	cie->data_factor = cursor_sleb(&record);
	cie->return_register = cursor_byte(&record);
	struct cursor data = cursor_take(&record, cursor_uleb(&record));
	cie->instructions = record;
	unsigned encoding = DW_EH_PE_absptr;
	if (*letter != 'z')
		return false;
	while (*++letter) {
		if (*letter == 'R')
			encoding = cursor_byte(&data);
		else if (*letter == 'L')
			cursor_byte(&data);
		else if (*letter == 'S')
			cie->is_signal_frame = true;
		else if (*letter != 'P' || !skip_personality(&data))
			return false;
	}
	return encoding == RELATIVE_32_BITS && !data.overrun;
}

static enum eh_answer find_fde(struct image *image, uint64_t address, struct fde *fde)
{
	const struct search_table *table = table_of(image);
	size_t count = count_up_to(table, address);
	if (!count)
		return table->count ? EH_NOT_COVERED : EH_UNUSUAL;
	uint64_t at = table->address + (uint64_t)table->header->entries[count - 1].fde,
	         offset = at - table->section_address;
	struct cursor record = record_at(table, offset);
	uint64_t back_to_cie = cursor_fixed(&record, 4);
	fde->start = at + 8 + (uint64_t)(int32_t)cursor_fixed(&record, 4);
	fde->end = fde->start + (uint64_t)(int32_t)cursor_fixed(&record, 4);
	cursor_take(&record, cursor_uleb(&record));
	fde->instructions = record;
	if (record.overrun || fde->start != start_of(table, count - 1) || fde->end <= fde->start ||
	    !read_cie(record_at(table, offset + 4 - back_to_cie), &fde->cie))
		return EH_UNUSUAL;
	return address < fde->end ? EH_FOUND : EH_NOT_COVERED;
}

enum eh_answer eh_frame_function(struct image *image, uint64_t address, uint64_t *start, uint64_t *end)
{
	struct fde fde;
	enum eh_answer answer = find_fde(image, address, &fde);
	if (answer == EH_FOUND) {
		*start = fde.start;
		*end = fde.end;
	}
	return answer;
}

struct interpreter {
	const struct cie *cie;
	uint64_t location;
	struct plain_row row, initial, remembered[MOST_REMEMBERED];
	size_t depth;
};

// Each of these gives false for what a plain row cannot hold.

static bool set_slot(struct plain_row *row, uint64_t number, int64_t offset, bool is_undefined)
{
	if (number == REGISTER_FP)
		row->fp_offset = offset;
	if (number == REGISTER_RETURN) {
		row->return_offset = offset;
		row->is_root = is_undefined;
	}
	return number != REGISTER_SP;
}

static bool save(struct interpreter *state, uint64_t number, uint64_t factored)
{
	int64_t offset = (int64_t)(factored * state->cie->data_factor);
	return offset && set_slot(&state->row, number, offset, false);
}

static bool restore(struct interpreter *state, uint64_t number)
{
	const struct plain_row *initial = &state->initial;
	return set_slot(&state->row, number, number == REGISTER_FP ? initial->fp_offset : initial->return_offset,
	                initial->is_root);
}

static bool advance(struct interpreter *state, uint64_t factored)
{
	state->location += factored * state->cie->code_factor;
	return true;
}

static bool execute_one(struct interpreter *state, struct cursor *code)
{
	enum { OPERAND = 0x3f, SIGNS_RETURN_ADDRESS = 0x2d };
	struct plain_row *row = &state->row;
	unsigned operation = cursor_byte(code);
	uint64_t number = operation & OPERAND;
	switch (operation > OPERAND ? operation - number : operation) {
	case DW_CFA_nop: return true;
	case DW_CFA_advance_loc: return advance(state, number);
	case DW_CFA_advance_loc1: return advance(state, cursor_fixed(code, 1));
	case DW_CFA_advance_loc2: return advance(state, cursor_fixed(code, 2));
	case DW_CFA_advance_loc4: return advance(state, cursor_fixed(code, 4));
	case DW_CFA_offset: return save(state, number, cursor_uleb(code));
	case DW_CFA_offset_extended: number = cursor_uleb(code); return save(state, number, cursor_uleb(code));
	case DW_CFA_restore: return restore(state, number);
	case DW_CFA_restore_extended: return restore(state, cursor_uleb(code));
	case DW_CFA_undefined: return set_slot(row, cursor_uleb(code), 0, true);
	case DW_CFA_def_cfa:
		row->cfa_register = cursor_uleb(code);
		row->cfa_offset = (int64_t)cursor_uleb(code);
		return true;
	case DW_CFA_def_cfa_offset: row->cfa_offset = (int64_t)cursor_uleb(code); return true;
	case DW_CFA_def_cfa_register:
		number = row->cfa_register;
		row->cfa_register = cursor_uleb(code);
		return number != (uint64_t)NO_REGISTER;
	case DW_CFA_remember_state:
		if (state->depth == MOST_REMEMBERED)
			return false;
		state->remembered[state->depth++] = *row;
		return true;
	case DW_CFA_restore_state:
		if (!state->depth)
			return false;
		*row = state->remembered[--state->depth];
		return true;
	case DW_CFA_GNU_args_size: cursor_uleb(code); return true;
	// A walk strips the signature from every return address.
	case SIGNS_RETURN_ADDRESS: return HAS_LINK_REGISTER;
	default: return false;
	}
}

static bool execute(struct interpreter *state, struct cursor code, uint64_t address)
{
	while (code.left && state->location <= address)
		if (!execute_one(state, &code))
			return false;
	return !code.overrun;
}

enum eh_answer eh_frame_row(struct image *image, uint64_t address, struct plain_row *row)
{
	struct fde fde;
	enum eh_answer answer = find_fde(image, address, &fde);
	if (answer != EH_FOUND)
		return answer;
	struct interpreter state = {&fde.cie, fde.start, .row.cfa_register = (uint64_t)NO_REGISTER};
	if (fde.cie.is_signal_frame || fde.cie.return_register != REGISTER_RETURN ||
	    !execute(&state, fde.cie.instructions, address))
		return EH_UNUSUAL;
	state.initial = state.row;
	if (!execute(&state, fde.instructions, address) || state.row.cfa_register == (uint64_t)NO_REGISTER)
		return EH_UNUSUAL;
	*row = state.row;
	return EH_FOUND;
}
