// Total time by source line: a line's own, and that of all that it calls.
#pragma once

#include "report/analysis/tables.h"

enum call_sites {
	SITES_NONE,
	SITES_OF_ALL,      // every line
	SITES_IN_ROOT,     // those of each stack's outermost function, apart for each callee
	SITES_CALLING_ONE, // those that call the function
};

// A recursive call counts at its outermost.
struct table table_of_call_sites(const struct profile *profile, const struct filter *filter,
                                 enum call_sites sites, uint32_t function);
