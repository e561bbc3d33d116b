#pragma once

#include <stdbool.h>

// A pattern is a part of a name, in which * and ? are wildcards.
bool name_matches(const char *name, const char *pattern);
// Whether it is the whole name, or all of it before its parameters or its file.
bool name_is(const char *name, const char *typed);

static inline bool name_is_or_matches(const char *name, const char *typed, bool is_name)
{
	return is_name ? name_is(name, typed) : name_matches(name, typed);
}
