// The option string of Mono's profilers: "NAME:ITEM,ITEM", with quotes and backslashes.
#pragma once

#include "base/common.h"

struct option_item {
	const char *text;  // as typed, without its quotes
	const char *name;  // up to the '='
	const char *value; // NULL without one
	bool is_first;
	const char *profiler; // the NAME
	void (*warn)(const char *line);
};

void option_items_each(const char *text, void (*warn)(const char *line),
                       void (*visit)(void *context, const struct option_item *item), void *context);

bool option_is(const struct option_item *item, const char *name);
void option_complain(const struct option_item *item, const char *advice);
// `known` has spaces between the names.
void option_complain_unknown(const struct option_item *item, const char *known);

// These complain of a value that is missing or wrong, and then leave the result as it is. A number is at most
// INT_MAX.
bool option_number(const struct option_item *item, uint64_t *number);
bool option_port(const struct option_item *item, uint64_t *port);
// `example` is a value. The old text is freed.
bool option_text(const struct option_item *item, const char *example, char **text);
