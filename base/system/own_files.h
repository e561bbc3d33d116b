// Finds sonde's files from one another, wherever they are installed.
#pragma once

#include <dlfcn.h>
#include <stdlib.h>

#include "base/error.h"

// The path is relative to the folder of the library that holds `address`, links resolved. The caller frees it.
char *path_beside(const void *address, const char *relative);
// Loads such a library, and keeps its symbols out of the global scope.
void *load_library_beside(const void *address, const char *file, struct error *error);
