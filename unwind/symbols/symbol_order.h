// Sorts symbols by address, and aliases with the best name first.
#pragma once

#include "unwind/symbols/symbols.h"

void symbols_sort(struct symbol *symbols, size_t count);
