// The names of the running kernel's functions.
#pragma once

#include <stdio.h>

#include "base/containers/bytes.h"

struct kernel_symbol {
	uint64_t start;
	size_t name; // an offset into `names`
};

// A zeroed one has yet to be read.
struct kernel_symbols {
	bool is_read;
	FILE *file; // while it is being read
	ARRAY(struct kernel_symbol) sorted;
	bytes_t names;
};

// Reads a little more, since all of it takes a tenth of a second. Says whether it is complete.
bool kernel_symbols_read(struct kernel_symbols *symbols);
// Gives NULL if the kernel hides its addresses from this user.
const char *kernel_symbols_find(const struct kernel_symbols *symbols, uint64_t address);
void kernel_symbols_free(struct kernel_symbols *symbols);
