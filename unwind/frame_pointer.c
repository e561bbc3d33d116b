// Dead frames stay on the stack and chain into the live ones, so a plain scan for something like a frame record
// is often silently wrong. Each guess here rests on the function's own code.
#include "unwind/frame_pointer.h"

enum call_kind call_of_record(const struct space *space, const struct stack_memory *memory, uint64_t fp,
                              uint64_t *target)
{
	uint64_t return_address;
	int64_t displacement = 0;
	if (!stack_read(memory, fp + WORD, &return_address))
		return CALL_NONE;
	return_address = plain_address(return_address);
	const struct code_range *range = space_find(space, return_address - 1);
	if (!range)
		return CALL_NONE;
	enum call_kind kind = code_call_before(range->code, return_address - range->bias, &displacement);
	*target = return_address + (uint64_t)displacement;
	if (kind != CALL_NONE || !range->code->image)
		return kind;
	// A signal handler and a coroutine's function return to places that no call precedes.
	enum rule_kind rule = code_rule(range->code, return_address - range->bias, true).kind;
	return rule == RULE_COMPLEX || rule == RULE_SIGNAL || rule == RULE_ROOT ? CALL_INDIRECT : CALL_NONE;
}

size_t guess_frame_pointer(const struct space *space, const struct registers *registers, bool is_return_address,
                           const struct stack_memory *memory, uint64_t guesses[MOST_FRAME_POINTER_GUESSES])
{
	uint64_t pc = registers->value[REGISTER_PC], sp = registers->value[REGISTER_SP], target, word;
	int64_t distance = space_sp_to_fp(space, pc, is_return_address);
	if (distance != UNKNOWN_DISTANCE &&
	    call_of_record(space, memory, sp + (uint64_t)distance, &target) != CALL_NONE) {
		guesses[0] = sp + (uint64_t)distance;
		return 1;
	}
	// The frame's size varies, so look for a record left by a direct call to this very function.
	size_t count = 0;
	uint64_t function = space_function_at(space, pc - is_return_address);
	if (!function)
		return 0;
	for (uint64_t fp = sp;
	     count < MOST_FRAME_POINTER_GUESSES && fp - sp < FARTHEST_SCAN && stack_read(memory, fp, &word);
	     fp += WORD)
		if (call_of_record(space, memory, fp, &target) == CALL_DIRECT && target == function)
			guesses[count++] = fp;
	return count;
}
