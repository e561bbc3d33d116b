#pragma once

#include <stdio.h>

#include "base/error.h"

// Reads the start of a small file, such as one in /proc, as a string without its final newline.
PRINTF_LIKE(3) bool read_small_file(char *text, size_t size, const char *path_format, ...);

bool is_same_file(const char *path, const char *other_path);

// For a path that another process controls. It never waits for a FIFO, nor opens a device, which can have
// effects. Gives -1 unless it is a regular file.
int open_regular_file(const char *path);

// Where a chain of symbolic links ends, whether or not a file is there. Fails at a link that is neither this
// user's nor root's, since its owner could aim it at any file of this user's. The caller frees the result.
char *follow_own_links(const char *path, struct error *error);
// Opens for writing through such links only. Gives -1 on failure.
int open_output_file(const char *path, int flags, struct error *error);
// The same as a stream, which is emptied unless `appends`.
FILE *open_output_stream(const char *path, bool appends, struct error *error);
