// Follows a PLT entry without the process's memory, by the modules' dynamic symbols.
#pragma once

#include "unwind/space.h"

// The address of the function of that name, or 0 if there is none, or more than one that the loader may choose.
uint64_t exports_find(const struct space *space, const char *name);
// The same within one module, as an offset.
uint64_t exports_find_in(struct code *module, const char *name);
