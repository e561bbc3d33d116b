// The functions that an image's symbol tables and PLT name.
#pragma once

#include "unwind/image.h"

struct symbol {
	uint64_t start, size;
	const char *name; // as in the file; lives as long as the image
	bool is_plt;
	uint8_t rank; // among aliases, the highest is shown
};

// NULL if no symbol covers the address.
const struct symbol *symbols_find(struct image *image, uint64_t address);
// Whether Mono's AOT compiler made the image.
bool symbols_show_mono_aot(struct image *image);
void symbols_free(struct symbols *symbols);
