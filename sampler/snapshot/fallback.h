// Walks the frames for which sonde's rules have no answer, as in a library whose file is gone.
#pragma once

#include "unwind/walk.h"

struct fallback *fallback_create(int pid);
void fallback_free(struct fallback *fallback);
