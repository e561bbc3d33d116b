// The lines and inlined calls of all of a function's code, in one pass over its DIEs.
#pragma once

#include <elfutils/libdw.h>

#include "unwind/jit/source_map.h"

struct mapped_function {
	Dwarf_Die *unit, *die; // the function's may be NULL
	uint64_t start, size;
	uint64_t base; // from which the addresses in its DIEs count
	char *(*name_of_call)(void *context, Dwarf_Die *unit, Dwarf_Die *call); // allocates
	void *context;
};

// Gives a source map, and adds a place for each file in it. The caller frees the map and the places' paths.
bytes_t function_map_build(const struct mapped_function *function, source_places_t *files);
