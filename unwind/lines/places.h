// From DWARF's files and lines to places in the source.
#pragma once

#include <elfutils/libdw.h>

#include "unwind/jit/source_map.h"

enum { DEEPEST_NESTING = 256, MOST_RANGES_OF_ONE = 1 << 16 };

// 0 if the DIE lacks that attribute.
uint32_t die_number(Dwarf_Die *die, unsigned name);
// `file` is as libdw gives it for the unit. It and `function` may be NULL. The caller frees the place's paths.
struct source_place place_in_unit(Dwarf_Die *unit, Dwarf_Die *function, const char *name, const char *file,
                                  int line);
