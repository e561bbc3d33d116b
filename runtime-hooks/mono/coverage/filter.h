// Which classes are covered. docs/coverage.md has the rules.
#pragma once

#include "base/containers/array.h"
#include "base/error.h"

struct filter_line {
	bool includes;
	char *text; // "[IMAGE]PREFIX", or without the brackets any part of that
};

// A zeroed one covers everything.
struct filter {
	ARRAY(struct filter_line) lines;
	bool is_selection; // what no line matches is left out
};

// Adds the lines of a file's contents. On failure, the error starts with the line's number.
bool filter_add_text(struct filter *filter, const uint8_t *bytes, size_t size, struct error *error);
bool filter_add_file(struct filter *filter, const char *path, struct error *error);
bool filter_covers(const struct filter *filter, const char *image, const char *class);
// False if it is sure to cover no class of that assembly.
bool filter_may_cover(const struct filter *filter, const char *image);
void filter_free(struct filter *filter);
