// A virtual thread's frames are copied onto its carrier's stack, below the frame of Continuation.enterSpecial.
// The frame pointer that the oldest of them has saved may be from where it ran before.
#include "unwind/runtimes/jvm/jvm.h"

// The frame holds a ContinuationEntry, whose size differs between versions. None of its fields points to code.
enum { SMALLEST_ENTRY = 6 * WORD, LARGEST_ENTRY = 12 * WORD };

// While older frames are still in the heap, it returns to the start of a stub, and no call lies before that.
bool jvm_enters_continuations(struct code *code, uint64_t return_offset)
{
	if (!code->is_stub)
		return strstr(code->name, "Continuation.enterSpecial");
	return code_call_before(code, return_offset, &(int64_t){0}) == CALL_NONE && return_offset >= LONGEST_CALL &&
	       return_offset <= code->known_size;
}

bool jvm_step_to_carrier(struct walker *walker)
{
	struct frame_registers at = frame_registers_of(&walker->registers);
	walker->walk->end = WALK_NO_RULE;
	for (uint64_t fp = at.sp + SMALLEST_ENTRY, word; fp <= at.sp + LARGEST_ENTRY; fp += WORD) {
		if (stack_read(walker->memory, fp + WORD, &word) && jvm_caller_at(walker, word)) {
			register_set(&walker->registers, REGISTER_FP, fp);
			return walker_step_by_fp(walker);
		}
	}
	// The caller's code may not be known yet.
	return at.fp - at.sp <= LARGEST_ENTRY && walker_step_by_fp(walker);
}
