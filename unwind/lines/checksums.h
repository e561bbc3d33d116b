// The MD5 that DWARF 5 can have of each source file. clang writes it and gcc does not; libdw skips it.
#pragma once

#include <elfutils/libdw.h>

// `file` is as libdw gives it for the unit, or NULL. Gives 16 bytes that last as long as the unit, or NULL.
const uint8_t *checksum_of_file(Dwarf_Die *unit, const char *file);
