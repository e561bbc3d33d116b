// The table by which Go's runtime walks its own stacks. Unlike symbols and DWARF, it cannot be stripped.
#pragma once

#include "unwind/elf/image.h"
#include "unwind/rule.h"

struct go_function {
	uint64_t start, size;
	const char *name; // lives as long as the image
};

// Both fail unless the address is in Go code, of version 1.18 or later.
bool go_table_function(struct image *image, uint64_t address, struct go_function *function);
bool go_table_rule(struct image *image, uint64_t address, struct rule *rule);
