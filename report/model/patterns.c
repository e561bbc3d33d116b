#include "report/model/patterns.h"

#include <string.h>

#include "base/text.h"

bool name_is(const char *name, const char *typed)
{
	const char *rest = text_after(name, typed);
	// A script's function is as in "py::main:app.py".
	return rest && *typed &&
	       (!*rest || strchr("( <", *rest) || (*rest == ':' && rest[1] != ':' && strstr(typed, "::")));
}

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
