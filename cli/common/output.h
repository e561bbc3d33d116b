// Where a command's result goes, and in which format. Whatever fails here has told the user why.
#pragma once

#include <stdio.h>

#include "base/common.h"

enum { EXIT_ERROR = 2 };

// The start of each entry in a command's table of formats.
struct format_name {
	const char *name, *endings[3];
};

// Whether --format names it, or without that, the ending of the output's name. Either may be NULL.
bool format_is_meant(const struct format_name *format, const char *asked, const char *output);

// Gives stdout if the path is NULL. It refuses to overwrite one of the inputs.
FILE *result_open(const char *path, const char *const *inputs, size_t count);
// Returns the exit status.
int result_close(FILE *out, const char *name);
