#pragma once

#include "base/common.h"

// Reads the start of a small file, such as one in /proc, as a string without its final newline.
PRINTF_LIKE(3) bool read_small_file(char *text, size_t size, const char *path_format, ...);

bool is_same_file(const char *path, const char *other_path);
