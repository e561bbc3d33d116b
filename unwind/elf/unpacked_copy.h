// Distributions compress their debug files. libdw unpacks every section with zlib as it opens one, which for
// glibc's takes longer than all else in a snapshot. libdeflate is over twice as fast, and sonde needs no
// locations of variables.
#pragma once

#include "base/common.h"

// An ELF file in memory.
struct unpacked_copy {
	char *bytes; // NULL for none
	size_t size;
};

// A copy of a debug file whose sections are unpacked, or none if there is nothing to gain or anything fails.
struct unpacked_copy unpacked_copy_of(int descriptor);
void unpacked_copy_free(struct unpacked_copy *copy);
