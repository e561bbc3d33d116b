// The variables that an image's symbol tables name.
#pragma once

#include "unwind/symbols/symbols.h"

// NULL if none covers the address.
const struct symbol *data_symbols_find(struct image *image, uint64_t address);
// By its name as the file spells it. NULL if there is none.
const struct symbol *data_symbols_named(struct image *image, const char *name);
