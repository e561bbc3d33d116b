// Finds the frame pointer of a blocked thread, for which the kernel tells only PC and SP.
#pragma once

#include "unwind/space.h"

enum { MOST_FRAME_POINTER_GUESSES = 4, FARTHEST_SCAN = 1 << 20 };

// The call that left its return address in the frame record at `fp`. `target` is set for a direct one.
enum call_kind call_of_record(const struct space *space, const struct stack_memory *memory, uint64_t fp,
                              uint64_t *target);

// Values that FP may have in the frame that `registers` describes, best first. Returns how many.
size_t guess_frame_pointer(const struct space *space, const struct registers *registers, bool is_return_address,
                           const struct stack_memory *memory, uint64_t guesses[MOST_FRAME_POINTER_GUESSES]);
