// The functions that an image's symbol tables and PLT name.
#pragma once

#include <elfutils/libdwfl.h>

#include "unwind/elf/image.h"

struct symbol {
	uint64_t start, size;
	const char *name; // as in the file; lives as long as the image
	bool is_plt;
	uint8_t rank;   // among aliases, the highest is shown
	bool is_label;  // it has no type
	uint64_t limit; // for one without a size, where its section ends; 0 once its size has been worked out
};

typedef ARRAY(struct symbol) symbols_t; // sorted

const symbols_t *symbols_of_image(struct image *image);
// NULL if no symbol covers the address.
const struct symbol *symbols_find(struct image *image, uint64_t address);
// Those of a debug file or of MiniDebugInfo. The names live as long as the module. The caller frees the array.
// One that keeps its `limit` has been given all the room up to the next.
symbols_t symbols_of_module(Dwfl_Module *module);
const struct symbol *symbols_around(const symbols_t *symbols, uint64_t address);
// Demangled, as in "main+0x1c" or "read@plt". The caller frees it.
char *symbol_label(const struct symbol *symbol, uint64_t address);
// The same for the function that a slot of the GOT leads to, or NULL.
char *symbols_label_slot(struct image *image, uint64_t slot);
