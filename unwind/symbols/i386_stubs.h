// Names for the stubs that compilers and linkers put in a 32-bit x86 file.
#pragma once

#include "unwind/symbols/symbols.h"

// Appends the PLT's entries. The symbols must be sorted.
void i386_add_plt(symbols_t *symbols, struct image *image);

// The register that a PIC thunk which starts at the address sets, or -1.
int i386_thunk_register(struct image *image, uint64_t address);
// The name of the thunk around the address, or NULL. Their symbols have no size, and are often stripped.
char *i386_thunk_name(struct image *image, uint64_t address);
