// Finds the caller of a blocked thread's innermost function, when only the link register would tell.
#pragma once

#include "unwind/space.h"

struct leaf_caller {
	uint64_t record;   // the address of its frame record
	uint64_t function; // where it starts, or 0 if that is not known
};

// `sp` is the caller's. Fails unless just one record can be the caller's own.
bool guess_leaf_caller(const struct space *space, uint64_t leaf_pc, uint64_t sp,
                       const struct stack_memory *memory, struct leaf_caller *caller);
