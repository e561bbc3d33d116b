#pragma once

#include "base/common.h"

// Reads the start of a small file, such as one in /proc, as a string without its final newline.
PRINTF_LIKE(3) bool read_small_file(char *text, size_t size, const char *path_format, ...);

// The number after a key such as "TracerPid:" in /proc/PID/status, or 0.
uint64_t process_status_number(int pid, const char *key);
