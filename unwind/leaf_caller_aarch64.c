// The caller's frame record may be at the bottom of its frame, or above locals in which dead records survive.
// So every record near SP is held against the code on both sides of the call that left it, and where two
// could be the live one, neither is taken.
#include "base/containers/bytes.h"
#include "unwind/cfi/cfi.h"
#include "unwind/frame_pointer.h"
#include "unwind/symbols/symbols.h"

// For an exported name that has several definitions, or is not a plain function's.
#define UNCERTAIN UINT64_MAX

enum { FARTHEST_RECORD = 4096, LARGEST_FUNCTION = 1 << 20, INSTRUCTION = 4 };

// The frame that a function has when it calls.
struct layout {
	int64_t size, sp_to_record; // both are 0 if it never calls
	// Its frame varies in size, or by a tail call another function's may have taken its place.
	bool may_differ;
};

struct record {
	uint64_t address, callers_record;
	uint64_t caller, callers_sp, callee; // each 0 if unknown
	struct layout layout;                // the callee's
	const struct record *next;           // the caller's, if it is near enough to be listed
	bool is_dead;
};

typedef ARRAY(struct record) records_t;

// Empty unless all of it can be read.
static bytes_t read_function(struct image *image, uint64_t start)
{
	bytes_t bytes = {0};
	const struct symbol *symbol = symbols_find(image, start);
	size_t size = symbol && symbol->start == start && symbol->size ? symbol->size
	                                                               : cfi_next_function(image, start) - start;
	if (!size || size > LARGEST_FUNCTION)
		return bytes;
	array_reserve(&bytes, size);
	bytes.count = image_read(image, start, bytes.items, size) == size ? size : 0;
	return bytes;
}

static struct layout read_layout(struct code *code, uint64_t start)
{
	const struct layout unknown = {.may_differ = true};
	bytes_t bytes = read_function(code->image, start);
	struct exits exits = exits_of_function(bytes.items, bytes.count);
	exits.may_jump_away |= !bytes.count;
	array_free(&bytes);
	if (!exits.first_call_end)
		return (struct layout){.may_differ = exits.may_jump_away};
	struct rule rule = code_rule(code, start + exits.first_call_end, true);
	int64_t distance = code_sp_to_fp(code, start + exits.first_call_end, true);
	if (distance == UNKNOWN_DISTANCE || (rule.kind != RULE_FROM_SP && rule.kind != RULE_FROM_FP))
		return unknown;
	return (struct layout){rule.cfa_offset + (rule.kind == RULE_FROM_FP ? distance : 0), distance,
	                       exits.may_jump_away};
}

static uint64_t merged(uint64_t known, uint64_t address)
{
	return !known || known == address ? address : UNCERTAIN;
}

static void load_exports(struct image *image, void *exports)
{
	GElf_Shdr header;
	Elf_Scn *table = image_section(image, ".dynsym", &header);
	Elf_Data *data = table ? elf_getdata(table, NULL) : NULL;
	GElf_Sym symbol;
	for (int i = 0; gelf_getsym(data, i, &symbol); i++) {
		const char *name = elf_strptr(image->elf, header.sh_link, symbol.st_name);
		if (!name || symbol.st_shndx == SHN_UNDEF || !symbol.st_value)
			continue;
		struct text_key key = map_key_of_text(name, 0);
		uint64_t address = GELF_ST_TYPE(symbol.st_info) == STT_FUNC ? symbol.st_value : UNCERTAIN;
		map_put(exports, key.key, key.subkey, merged(map_get(exports, key.key, key.subkey), address));
	}
}

static void clear_exports(void *exports)
{
	map_free(exports);
}

// The offset of the function that the image exports by that name, or 0, or UNCERTAIN.
static uint64_t export_of(struct image *image, const char *name)
{
	static const struct image_table_type type = {sizeof(struct map), load_exports, clear_exports};
	struct text_key key = map_key_of_text(name, 0);
	return map_get(image_table(image, &type), key.key, key.subkey);
}

struct import {
	const char *name;
	uint64_t address;
};

static void search_module(const struct code_range *range, void *context)
{
	struct import *import = context;
	uint64_t offset = export_of(range->code->image, import->name);
	if (offset)
		import->address = merged(import->address, offset == UNCERTAIN ? UNCERTAIN : offset + range->bias);
}

// Follows a PLT entry without the process's memory. 0 unless the loader has just one function to choose.
static uint64_t resolve_import(const struct space *space, const char *name)
{
	struct import import = {name};
	space_each_module(space, search_module, &import);
	return import.address == UNCERTAIN ? 0 : import.address;
}

// The function of a module that a call to `target` reaches, or 0.
static uint64_t function_called(const struct space *space, uint64_t target)
{
	const struct code_range *range = space_find(space, target);
	if (!range || !range->code->image)
		return 0;
	uint64_t offset = target - range->bias, start;
	const struct symbol *symbol = symbols_find(range->code->image, offset);
	if (symbol && symbol->is_plt)
		return resolve_import(space, symbol->name);
	return cfi_function_start(range->code->image, offset, &start) && start == offset ? target : 0;
}

static struct layout layout_of(const struct space *space, uint64_t function)
{
	const struct code_range *range = function ? space_find(space, function) : NULL;
	if (!range || !range->code->image)
		return (struct layout){.may_differ = true};
	uint64_t start = function - range->bias;
	struct layout *known = map_get_pointer(&range->code->layouts, start, 0);
	if (!known) {
		struct layout layout = read_layout(range->code, start);
		map_put_pointer(&range->code->layouts, start, 0, known = must_memdup(&layout, sizeof layout));
	}
	return *known;
}

static bool read_record(const struct space *space, const struct stack_memory *memory, struct record *record)
{
	uint64_t target, return_address;
	if (!stack_read(memory, record->address, &record->callers_record) ||
	    record->callers_record <= record->address || record->callers_record - record->address >= FARTHEST_SCAN)
		return false;
	enum call_kind kind = call_of_record(space, memory, record->address, &target);
	if (kind == CALL_NONE || !stack_read(memory, record->address + WORD, &return_address))
		return false;
	return_address = plain_address(return_address);
	int64_t distance = space_sp_to_fp(space, return_address, true);
	if (distance != UNKNOWN_DISTANCE)
		record->callers_sp = record->callers_record - (uint64_t)distance;
	record->caller = space_function_at(space, return_address - 1);
	record->callee = kind == CALL_DIRECT ? function_called(space, target) : 0;
	record->layout = layout_of(space, record->callee);
	return true;
}

// A live record lies below its caller's frame, and leads to a live one of that caller.
static bool is_dead(const struct space *space, const struct stack_memory *memory, const struct record *record)
{
	const struct record *next = record->next;
	uint64_t target;
	if (record->callers_sp && record->callers_sp < record->address + 2 * (uint64_t)WORD)
		return true;
	if (next)
		return next->is_dead || (!next->layout.may_differ && record->caller && record->caller != next->callee);
	// The copy of the stack may end before the caller's record.
	return stack_read(memory, record->callers_record + WORD, &target) &&
	       call_of_record(space, memory, record->callers_record, &target) == CALL_NONE;
}

// Lists the outermost first.
static void list_records(const struct space *space, uint64_t sp, const struct stack_memory *memory,
                         records_t *records)
{
	array_reserve(records, FARTHEST_RECORD / WORD);
	for (uint64_t above = FARTHEST_RECORD; above; above -= WORD) {
		struct record record = {sp + above - WORD};
		if (!read_record(space, memory, &record))
			continue;
		array_each (outer, records)
			if (outer->address == record.callers_record)
				record.next = outer;
		record.is_dead = is_dead(space, memory, &record);
		records->items[records->count++] = record;
	}
}

// Whether the function that was called would have both its SP and its record just there.
static bool fits(const struct record *record, uint64_t sp)
{
	return record->layout.size && record->address == sp + (uint64_t)record->layout.sp_to_record &&
	       record->callers_sp == sp + (uint64_t)record->layout.size;
}

// Directly, or through a PLT entry whose name the leaf's module exports for it.
static bool calls_leaf(const struct space *space, uint64_t function, uint64_t leaf_pc)
{
	const struct code_range *range = space_find(space, function), *home = space_find(space, leaf_pc);
	uint64_t start = function - range->bias, leaf;
	if (!home || !home->code->image || !code_function_start(home->code, leaf_pc - home->bias, &leaf))
		return false;
	bytes_t bytes = read_function(range->code->image, start);
	bool is_found = false;
	for (size_t end = INSTRUCTION; end <= bytes.count && !is_found; end += INSTRUCTION) {
		int64_t displacement;
		if (call_ending_at(bytes.items, end, &displacement) != CALL_DIRECT)
			continue;
		uint64_t target = start + end + (uint64_t)displacement;
		const struct symbol *symbol = symbols_find(range->code->image, target);
		is_found = symbol && symbol->is_plt ? export_of(home->code->image, symbol->name) == leaf
		                                    : target + range->bias == leaf + home->bias;
	}
	array_free(&bytes);
	return is_found;
}

// The record of a function that fits and is seen to call the leaf. If that one is dead after all, the live one
// is most likely within its frame or its caller's.
static const struct record *by_call_to_leaf(const struct space *space, const records_t *records, uint64_t sp,
                                            uint64_t leaf_pc)
{
	const struct record *found = NULL;
	array_each (record, records) {
		if (record->is_dead || !fits(record, sp) || !calls_leaf(space, record->callee, leaf_pc))
			continue;
		if (found)
			return NULL;
		found = record;
	}
	array_each (rival, records)
		if (found && rival != found && rival->address < found->callers_record && !rival->is_dead &&
		    rival->layout.may_differ)
			return NULL;
	return found;
}

// The only record that the code does not rule out. With a frame of unknown layout it must be at the very
// bottom, since the caller might keep no record at all.
static const struct record *by_elimination(const records_t *records, uint64_t sp)
{
	const struct record *found = NULL;
	array_each (record, records) {
		if (record->is_dead || !(record->layout.may_differ || fits(record, sp)))
			continue;
		if (found)
			return NULL;
		found = record;
	}
	return found && (fits(found, sp) || (found->address == sp && found->callers_sp)) ? found : NULL;
}

bool guess_leaf_caller(const struct space *space, uint64_t leaf_pc, uint64_t sp,
                       const struct stack_memory *memory, struct leaf_caller *caller)
{
	records_t records = {0};
	list_records(space, sp, memory, &records);
	const struct record *record = by_call_to_leaf(space, &records, sp, leaf_pc);
	if (!record)
		record = by_elimination(&records, sp);
	if (record)
		*caller = (struct leaf_caller){record->address, fits(record, sp) ? record->callee : 0};
	array_free(&records);
	return record != NULL;
}
