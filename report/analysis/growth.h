// The stacks whose live bytes keep growing.
#pragma once

#include "report/model/profile.h"

struct growth {
	uint32_t process, node;
	struct source_line line;
	uint64_t bytes, time; // by how much it grew, and in how long
	uint64_t highest;
};

typedef ARRAY(struct growth) growths_t;

// The largest first.
growths_t find_growing_stacks(const struct profile *profile);
