// Finds the frame pointer of a blocked thread, for which the kernel tells only PC and SP.
#pragma once

#include "unwind/space.h"

enum { MOST_FRAME_POINTER_GUESSES = 4 };

// Values that FP may have in the frame that `registers` describes, best first. Returns how many.
size_t guess_frame_pointer(const struct space *space, const struct registers *registers, bool is_return_address,
                           const struct stack_memory *memory, uint64_t guesses[MOST_FRAME_POINTER_GUESSES]);

// Finds the frame record of a leaf's caller, whose SP this is, and the address by which that function was
// called. The address is 0 if the call was indirect.
bool guess_leaf_caller(const struct space *space, uint64_t sp, const struct stack_memory *memory,
                       uint64_t *record, uint64_t *function);
