#include "report/model/patterns.h"

// Not fnmatch: brackets and backslashes are common in names.
bool name_matches(const char *name, const char *pattern)
{
	const char *after_star = pattern, *from = name;
	while (*pattern) {
		if (*pattern == '*') {
			after_star = ++pattern;
			from = name;
		} else if (*name && (*pattern == '?' || *pattern == *name)) {
			pattern++;
			name++;
		} else if (*from) {
			pattern = after_star;
			name = ++from;
		} else {
			return false;
		}
	}
	return true;
}
