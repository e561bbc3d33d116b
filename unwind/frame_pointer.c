// Dead frames stay on the stack and chain into the live ones, so a plain scan for something like a frame record
// is often wrong without a sign. Each guess here rests on the function's own code.
#include "unwind/frame_pointer.h"

enum { FARTHEST_SCAN = 1 << 20 };

// The call that left its return address in the frame record at `fp`.
static enum call_kind call_of_record(const struct space *space, const struct stack_memory *memory, uint64_t fp,
                                     uint64_t *target)
{
	uint64_t return_address;
	int64_t displacement = 0;
	if (!stack_read(memory, fp + WORD, &return_address))
		return CALL_NONE;
	return_address = plain_address(return_address);
	const struct region *region = space_find(space, return_address - 1);
	if (!region)
		return CALL_NONE;
	enum call_kind kind = code_call_before(region->code, return_address - region->bias, &displacement);
	*target = return_address + (uint64_t)displacement;
	if (kind != CALL_NONE || !region->code->image)
		return kind;
	// A signal handler and a coroutine's function return to places that no call precedes.
	enum rule_kind rule = code_rule(region->code, return_address - region->bias, true).kind;
	return rule == RULE_COMPLEX || rule == RULE_SIGNAL || rule == RULE_ROOT ? CALL_INDIRECT : CALL_NONE;
}

size_t guess_frame_pointer(const struct space *space, const struct registers *registers, bool is_return_address,
                           const struct stack_memory *memory, uint64_t guesses[MOST_FRAME_POINTER_GUESSES])
{
	uint64_t pc = registers->value[REGISTER_PC], sp = registers->value[REGISTER_SP], target, start, word;
	const struct region *region = space_find(space, pc - is_return_address);
	if (!region)
		return 0;
	int64_t distance = code_sp_to_fp(region->code, pc - region->bias, is_return_address);
	if (distance != UNKNOWN_DISTANCE &&
	    call_of_record(space, memory, sp + (uint64_t)distance, &target) != CALL_NONE) {
		guesses[0] = sp + (uint64_t)distance;
		return 1;
	}
	// The frame's size varies, so look for a record left by a direct call to this very function.
	size_t count = 0;
	if (!code_function_start(region->code, pc - is_return_address - region->bias, &start))
		return 0;
	for (uint64_t fp = sp;
	     count < MOST_FRAME_POINTER_GUESSES && fp - sp < FARTHEST_SCAN && stack_read(memory, fp, &word);
	     fp += WORD)
		if (call_of_record(space, memory, fp, &target) == CALL_DIRECT && target == start + region->bias)
			guesses[count++] = fp;
	return count;
}

// How far above SP a function keeps its frame record when it first calls, or UNKNOWN_DISTANCE.
static int64_t distance_of_record(const struct space *space, uint64_t function)
{
	enum { FARTHEST_FIRST_CALL = 1024, STEP = 4 };
	const struct region *region = space_find(space, function);
	int64_t displacement;
	for (uint64_t at = STEP; region && at <= FARTHEST_FIRST_CALL; at += STEP)
		if (code_call_before(region->code, function + at - region->bias, &displacement) != CALL_NONE)
			return code_sp_to_fp(region->code, function + at - region->bias, true);
	return UNKNOWN_DISTANCE;
}

// GCC and Mono put the record at the very bottom of a frame. Anywhere else, the function that it shows to have
// been called must keep its record just there.
static bool could_be_record(const struct space *space, uint64_t sp, const struct stack_memory *memory,
                            uint64_t record, uint64_t *function)
{
	uint64_t callers_fp;
	if (!stack_read(memory, record, &callers_fp) || callers_fp <= record ||
	    callers_fp - record >= FARTHEST_SCAN)
		return false;
	enum call_kind kind = call_of_record(space, memory, record, function);
	*function = kind == CALL_DIRECT ? *function : 0;
	return record == sp ? kind != CALL_NONE
	                    : *function && distance_of_record(space, *function) == (int64_t)(record - sp);
}

bool guess_leaf_caller(const struct space *space, uint64_t sp, const struct stack_memory *memory,
                       uint64_t *record, uint64_t *function)
{
	enum { FARTHEST_RECORD = 4096, ROOM_FOR_ARGUMENTS = 256 };
	for (*record = sp; !could_be_record(space, sp, memory, *record, function); *record += WORD)
		if (*record - sp == FARTHEST_RECORD)
			return false;
	// Below the real one, a dead one can lie in the room for a callee's arguments.
	for (uint64_t rival = *record + WORD, other; rival - sp <= ROOM_FOR_ARGUMENTS; rival += WORD)
		if (could_be_record(space, sp, memory, rival, &other))
			return false;
	return true;
}
