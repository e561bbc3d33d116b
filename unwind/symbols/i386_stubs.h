// Names for the stubs that compilers and linkers put in a 32-bit x86 file.
#pragma once

#include "unwind/symbols/symbols.h"

// Gives the PIC thunks their size, and appends the PLT's entries. The symbols must be sorted.
void i386_name_stubs(symbols_t *symbols, struct image *image);
