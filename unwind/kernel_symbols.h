// The names of the running kernel's functions.
#pragma once

#include "base/bytes.h"

struct kernel_symbol {
	uint64_t start;
	size_t name; // an offset into `names`
};

// A zeroed one is read on first use.
struct kernel_symbols {
	bool is_read;
	ARRAY(struct kernel_symbol) sorted;
	bytes_t names;
};

// Gives NULL if the kernel hides its addresses from this user.
const char *kernel_symbols_find(struct kernel_symbols *symbols, uint64_t address);
void kernel_symbols_free(struct kernel_symbols *symbols);
