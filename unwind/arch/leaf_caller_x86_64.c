#include "unwind/arch/leaf_caller.h"

// Here a return address is always on the stack, so there is nothing to guess.
bool guess_leaf_caller(UNUSED const struct space *space, UNUSED uint64_t leaf_pc, UNUSED uint64_t sp,
                       UNUSED const struct stack_memory *memory, UNUSED struct leaf_caller *caller)
{
	return false;
}
