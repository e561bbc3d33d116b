// The units in a .dwp, which libdw reads by itself only from version 0.191.
#pragma once

#include <elfutils/libdw.h>

#include "base/common.h"

struct dwarf_package;

// Takes over the descriptor. Gives NULL if that is -1.
struct dwarf_package *dwarf_package_open(int descriptor);
void dwarf_package_free(struct dwarf_package *package);

// Finds the split unit of a skeleton. It lives as long as the package, and its addresses count from `*base`.
bool dwarf_package_unit(struct dwarf_package *package, Dwarf_Die *skeleton, Dwarf_Die *unit, uint64_t *base);
