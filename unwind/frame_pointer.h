// Finds the frame pointer and the link register of a blocked thread, for which the kernel gives only PC and SP.
#pragma once

#include "unwind/space.h"

enum { MOST_FRAME_POINTER_GUESSES = 4, FARTHEST_SCAN = 1 << 20 };

// The call that left its return address in the frame record at `fp`. `target` is set for a direct one.
enum call_kind call_of_record(const struct space *space, const struct stack_memory *memory, uint64_t fp,
                              uint64_t *target);

// Values that FP may have in the frame that `registers` describes, best first. Returns how many.
size_t guess_frame_pointer(const struct space *space, const struct registers *registers, bool is_return_address,
                           const struct stack_memory *memory, uint64_t guesses[MOST_FRAME_POINTER_GUESSES]);

struct leaf_caller {
	uint64_t record;   // the address of its frame record
	uint64_t function; // where it starts, or 0 if that is not known
};

// Finds the caller of an innermost function that has not saved the link register. `sp` is the caller's. Fails
// unless just one record can be the caller's own. Defined only for a CPU with a link register.
bool guess_leaf_caller(const struct space *space, uint64_t leaf_pc, uint64_t sp,
                       const struct stack_memory *memory, struct leaf_caller *caller);
