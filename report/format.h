// Numbers as people read them. Each result lives until the end of the calling statement.
#pragma once

#include <stdio.h>

#include "base/common.h"

struct short_text {
	char text[32];
};

struct short_text format_time(uint64_t ns);
struct short_text format_count(uint64_t count);
// To one decimal, which shows 100% only for the whole.
struct short_text format_share(uint64_t part, uint64_t whole);

static inline const char *plural(uint64_t count)
{
	return count == 1 ? "" : "s";
}

void print_rows_left_out(FILE *out, size_t count, const char *noun);
