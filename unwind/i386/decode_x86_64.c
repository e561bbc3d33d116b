// Two searches through the branches can give a frame: from the PC to a return, and from the function's start to
// the PC. Without a frame pointer, one that passes a call is only a guess, since the callee may not return or
// may pop its arguments.
#include "unwind/i386/decode.h"

#include "unwind/i386/tracker.h"
#include "unwind/symbols/i386_stubs.h"

enum {
	MOST_INSTRUCTIONS = 2048,
	MOST_PENDING_BRANCHES = 64,
	MOST_ENTRY_INSTRUCTIONS = 48,
	DIRECT_CALL_SIZE = 5
};

struct reader {
	struct code *code;
	uint64_t start;
	size_t size;
	uint8_t bytes[1024];
};

struct path {
	uint64_t at;
	struct i386_tracker tracker;
};

enum goal { GOAL_RETURN_WITHOUT_CALLS, GOAL_RETURN, GOAL_PC, GOAL_CALL };

struct search {
	struct reader *reader;
	enum goal goal;
	uint64_t pc;
	ARRAY(struct path) pending;
	struct map visited;
};

static const struct i386_row no_row = {I386_ROW_NONE};

static bool decode(struct reader *reader, uint64_t at, struct i386_instruction *instruction)
{
	struct code *code = reader->code;
	if (at < reader->start || at - reader->start + ZYDIS_MAX_INSTRUCTION_LENGTH > reader->size) {
		reader->start = at;
		reader->size = code->image ? image_read(code->image, at, reader->bytes, sizeof reader->bytes)
		                           : min_u64(saturating_sub(code->known_size, at), sizeof reader->bytes);
		if (!code->image && reader->size)
			memcpy(reader->bytes, code->bytes + at, reader->size);
	}
	ZydisDecoder decoder;
	size_t into = at - reader->start;
	ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LEGACY_32, ZYDIS_STACK_WIDTH_32);
	return ZYAN_SUCCESS(ZydisDecoderDecodeFull(&decoder, reader->bytes + into, reader->size - into,
	                                           &instruction->info, instruction->operands));
}

// `end` is that of the call or jump.
static bool direct_target(const struct i386_instruction *instruction, uint64_t end, uint64_t *target)
{
	if (instruction->operands[0].type != ZYDIS_OPERAND_TYPE_IMMEDIATE)
		return false;
	*target = (uint32_t)(end + instruction->operands[0].imm.value.u);
	return true;
}

static int register_of_thunk(struct code *code, uint64_t address)
{
	return code->image ? i386_thunk_register(code->image, address) : -1;
}

// Tracks a call that only fetches the PC. Returns false for any other.
static bool track_pc_fetch(struct code *code, struct path *path, const struct i386_instruction *call)
{
	uint64_t target;
	if (!direct_target(call, path->at, &target))
		return false;
	int number = register_of_thunk(code, target);
	if (target == path->at)
		i386_track_push(&path->tracker, (struct i386_value){BASE_UNKNOWN});
	else if (number >= 0)
		path->tracker.registers[number] = (struct i386_value){BASE_UNKNOWN};
	return target == path->at || number >= 0;
}

static bool is_jump_through_got(const struct i386_instruction *jump)
{
	const ZydisDecodedOperand *slot = &jump->operands[0];
	return slot->type == ZYDIS_OPERAND_TYPE_MEMORY && slot->mem.index == ZYDIS_REGISTER_NONE &&
	       (slot->mem.base == ZYDIS_REGISTER_NONE || slot->mem.base == ZYDIS_REGISTER_EBX) &&
	       jump->info.raw.disp.size == 8 * I386_WORD;
}

static bool stops(const struct i386_instruction *instruction)
{
	ZydisMnemonic mnemonic = instruction->info.mnemonic;
	return mnemonic == ZYDIS_MNEMONIC_HLT || mnemonic == ZYDIS_MNEMONIC_UD2 || mnemonic == ZYDIS_MNEMONIC_INT3;
}

static struct i386_row row_at_return(const struct i386_tracker *tracker)
{
	struct i386_value sp = tracker->registers[I386_SP], at_call = tracker->sp_at_call;
	// A realigned frame keeps its CFA in ECX, and saves that below FP. Any other SP is that of another stack.
	bool is_own_stack = sp.is_loaded ? sp.base == I386_FP && (int32_t)sp.offset < 0
	                                 : sp.base == I386_SP || sp.base == I386_FP || sp.base == I386_ECX;
	// After a call that does not return, the path runs through the next function, which leaves SP as it was.
	bool ran_on = tracker->has_called && sp.base == at_call.base && sp.is_loaded == at_call.is_loaded &&
	              (int32_t)(sp.offset - at_call.offset) <= 0;
	bool returns_elsewhere = !sp.is_loaded && !i386_values_equal(i386_tracker_load(tracker, sp),
	                                                             (struct i386_value){sp.base, true, sp.offset});
	if (!is_own_stack || ran_on || returns_elsewhere)
		return no_row;
	struct i386_row row =
	    i386_plain_row(tracker->has_called ? I386_ROW_GUESS : I386_ROW_CALL, i386_value_plus(sp, I386_WORD));
	for (int i = 0; i < I386_PC; i++)
		if (i != I386_SP)
			row.registers[i] = tracker->registers[i].base < BASE_UNKNOWN ? tracker->registers[i]
			                                                             : (struct i386_value){BASE_UNKNOWN};
	return row;
}

static bool has_frame_pointer(const struct i386_tracker *tracker)
{
	return i386_values_equal(i386_tracker_load(tracker, tracker->registers[I386_FP]),
	                         (struct i386_value){I386_FP});
}

// Where a value from the function's start is saved, relative to a register.
static struct i386_value saved_copy(const struct i386_tracker *tracker, uint8_t base, struct i386_value wanted)
{
	struct i386_value from = tracker->registers[base];
	for (const struct i386_slot *slot = tracker->slots; slot < tracker->slots + tracker->slot_count; slot++)
		if (i386_values_equal(slot->content, wanted) && slot->address.base == from.base &&
		    !slot->address.is_loaded && !from.is_loaded)
			return (struct i386_value){base, true, slot->address.offset - from.offset};
	return (struct i386_value){BASE_UNKNOWN};
}

// For a tracker that has come from the function's start.
static struct i386_row row_since_start(const struct i386_tracker *tracker)
{
	uint8_t base = has_frame_pointer(tracker) ? I386_FP : I386_SP;
	struct i386_value from = tracker->registers[base], cfa = {base, false, I386_WORD - from.offset};
	if (from.base != I386_SP || from.is_loaded)
		cfa = saved_copy(tracker, base, (struct i386_value){I386_SP, false, I386_WORD});
	if (cfa.base == BASE_UNKNOWN)
		return no_row;
	struct i386_row row = i386_plain_row(base == I386_FP ? I386_ROW_CALL : I386_ROW_GUESS, cfa);
	for (unsigned i = I386_EBX; i <= I386_EDI; i++) {
		struct i386_value callers = {(uint8_t)i}, copy = saved_copy(tracker, base, callers);
		if (i != I386_SP && (copy.base != BASE_UNKNOWN || !i386_values_equal(tracker->registers[i], callers)))
			row.registers[i] = copy;
	}
	return row;
}

// Follows one path to its end, and leaves the branches that it passes for later.
static struct i386_row follow(struct search *search, struct path *path)
{
	struct i386_instruction instruction;
	bool seeks_return = search->goal <= GOAL_RETURN;
	while (!path->tracker.is_lost && search->visited.count < MOST_INSTRUCTIONS &&
	       !map_get(&search->visited, path->at, 0)) {
		if (search->goal == GOAL_PC && path->at == search->pc)
			return row_since_start(&path->tracker);
		map_put(&search->visited, path->at, 0, true);
		if (!decode(search->reader, path->at, &instruction) || stops(&instruction))
			break;
		uint64_t target;
		path->at += instruction.info.length;
		switch (instruction.info.meta.category) {
		case ZYDIS_CATEGORY_RET: return seeks_return ? row_at_return(&path->tracker) : no_row;
		case ZYDIS_CATEGORY_UNCOND_BR:
			if (!direct_target(&instruction, path->at, &path->at))
				return seeks_return && is_jump_through_got(&instruction) ? row_at_return(&path->tracker)
				                                                         : no_row;
			break;
		case ZYDIS_CATEGORY_COND_BR:
			if (direct_target(&instruction, path->at, &target) && search->pending.count < MOST_PENDING_BRANCHES)
				array_push(&search->pending, {target, path->tracker});
			break;
		case ZYDIS_CATEGORY_CALL:
			if (track_pc_fetch(search->reader->code, path, &instruction))
				break;
			// A frame pointer that the first call has, every call has, even one behind a jump table.
			if (search->goal == GOAL_CALL &&
			    (path->at == search->pc || (!path->tracker.has_called && has_frame_pointer(&path->tracker))))
				return row_since_start(&path->tracker);
			__attribute__((fallthrough));
		case ZYDIS_CATEGORY_INTERRUPT: // a system call need not return either
			if (search->goal == GOAL_RETURN_WITHOUT_CALLS)
				return no_row;
			i386_track_call(&path->tracker);
			break;
		default: i386_track(&path->tracker, &instruction);
		}
	}
	return no_row;
}

static struct i386_row search_from(struct reader *reader, struct path path, enum goal goal, uint64_t pc)
{
	struct search search = {reader, goal, pc};
	struct i386_row row = follow(&search, &path);
	while (row.kind == I386_ROW_NONE && search.pending.count) {
		path = search.pending.items[--search.pending.count];
		row = follow(&search, &path);
	}
	array_free(&search.pending);
	map_free(&search.visited);
	return row;
}

static bool is_in_entry_code(struct reader *reader, uint64_t address)
{
	struct i386_instruction instruction;
	uint64_t at = reader->code->image ? reader->code->image->entry : 0;
	for (int i = 0; at && at <= address && i < MOST_ENTRY_INSTRUCTIONS && decode(reader, at, &instruction);
	     i++) {
		ZydisInstructionCategory category = instruction.info.meta.category;
		at += instruction.info.length;
		if (address < at)
			return true;
		if (category == ZYDIS_CATEGORY_RET || category == ZYDIS_CATEGORY_UNCOND_BR ||
		    category == ZYDIS_CATEGORY_COND_BR || stops(&instruction))
			break;
	}
	return false;
}

static bool follows_thunk_call(struct reader *reader, uint64_t offset)
{
	struct i386_instruction call;
	uint64_t target;
	return decode(reader, offset - DIRECT_CALL_SIZE, &call) && call.info.mnemonic == ZYDIS_MNEMONIC_CALL &&
	       direct_target(&call, offset, &target) && register_of_thunk(reader->code, target) >= 0;
}

static struct i386_row search_from_start(struct reader *reader, uint64_t offset, bool is_after_call)
{
	struct image *image = reader->code->image;
	const struct symbol *symbol = image ? symbols_find(image, offset - is_after_call) : NULL;
	// A function's cold part is entered by a jump, with the frame in place.
	if (image && (!symbol || symbol->is_plt || strstr(symbol->name, ".cold")))
		return no_row;
	return search_from(reader, (struct path){symbol ? symbol->start : 0, i386_tracker_start()},
	                   is_after_call ? GOAL_CALL : GOAL_PC, offset);
}

struct i386_row i386_decode_row(struct code *code, uint64_t offset, bool is_return_address)
{
	struct reader reader = {code};
	struct path here = {offset, i386_tracker_start()};
	if (!code->image)
		code_fetch_bytes(code);
	if (is_return_address && !follows_thunk_call(&reader, offset))
		i386_track_call(&here.tracker);
	struct i386_row ahead = search_from(&reader, here, GOAL_RETURN_WITHOUT_CALLS, offset);
	if (ahead.kind == I386_ROW_CALL)
		return ahead;
	if (is_in_entry_code(&reader, offset - is_return_address))
		return (struct i386_row){I386_ROW_ROOT};
	struct i386_row behind = search_from_start(&reader, offset, here.tracker.has_called);
	if (behind.kind == I386_ROW_CALL)
		return behind;
	if (ahead.kind == I386_ROW_NONE)
		ahead = search_from(&reader, here, GOAL_RETURN, offset);
	if (ahead.kind == I386_ROW_NONE)
		return behind;
	bool disagree = behind.kind != I386_ROW_NONE && behind.cfa.base == ahead.cfa.base &&
	                !i386_values_equal(behind.cfa, ahead.cfa);
	return disagree ? no_row : ahead;
}
