// Reads /proc/PID/maps.
#pragma once

#include <limits.h>
#include <stdio.h>

#include "base/common.h"

struct mapping {
	uint64_t start, end, offset;
	uint64_t inode;   // 0 unless it is a file
	const char *path; // lasts until the next is read
	char access[5];   // as in "r-xp"
};

struct maps {
	FILE *file; // NULL if it cannot be read
	char line[PATH_MAX + 128];
};

// A pid of 0 is the caller's own process.
void maps_open(struct maps *maps, int pid);
bool maps_next(struct maps *maps, struct mapping *mapping);
void maps_close(struct maps *maps);
