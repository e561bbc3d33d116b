// Jansson writes all JSON objects and strings. Each function here that takes a value frees it.
#pragma once

#include <jansson.h>
#include <stdio.h>

#include "base/common.h"

static inline json_t *json_count(uint64_t value)
{
	return json_integer((json_int_t)min_u64(value, INT64_MAX));
}

// A whole document and a newline. The flags are Jansson's.
void print_json(FILE *out, json_t *value, size_t flags);

// Exports print their long lists of numbers themselves, to keep memory flat, and so write an object in parts.
// This writes `before`, the members of an object without its braces, and the key of the streamed value.
// `members` and `key` may be NULL. The result is safe within an HTML script element.
void put_json_members(FILE *out, const char *before, json_t *members, const char *key);
