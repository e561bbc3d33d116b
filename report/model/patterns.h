#pragma once

#include <stdbool.h>

// A pattern is a part of a name, in which * and ? are wildcards.
bool name_matches(const char *name, const char *pattern);
