// A PMU's interrupt comes some instructions after its event, by when the thread may have called or returned.
#pragma once

#include "unwind/walk.h"

// Makes the walk end at the instruction that the PMU named. It needs room for one more frame.
void skid_correct(struct walk *walk, const struct space *space, uint64_t exact_pc);
