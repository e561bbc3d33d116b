// Where a command's result goes, and in which format. Whatever fails here has told the user why.
#pragma once

#include <stdio.h>

#include "base/common.h"

enum { EXIT_ERROR = 2 };

// The start of each entry in a command's table of formats.
struct format_name {
	const char *name, *endings[3];
};

// The entry that --format names, or without that, the ending of the output's name. Either may be NULL, and so
// may the result.
const void *format_find(const void *formats, size_t count, size_t size, const char *asked, const char *output);

// Gives stdout if the path is NULL. It refuses to overwrite one of the inputs.
FILE *result_open(const char *path, const char *const *inputs, size_t count);
// Returns the exit status.
int result_close(FILE *out, const char *path);
