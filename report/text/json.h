// All JSON is written through here. Each function here that takes a value frees it.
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

// A document that is written in parts, since an export's lists can have millions of items, for which
// Jansson is too slow. The result is safe
// within an HTML script element.
struct json_stream {
	FILE *out;
	bool needs_comma;
};

// `key` is NULL outside an object. The bracket may be a quote, for a string that the caller writes to `out`.
void stream_open(struct json_stream *stream, const char *key, char bracket);
void stream_close(struct json_stream *stream, char bracket);
// Adds the members of an object to the one that is open.
void stream_members(struct json_stream *stream, json_t *members);
// For a text without control characters, as all of a profile's are.
void stream_text(struct json_stream *stream, const char *text);
void stream_count(struct json_stream *stream, uint64_t count);
// `format` is printf's, for a finite number.
void stream_real(struct json_stream *stream, const char *format, double number);

enum { CELL_NULL = -1, CELL_FALSE = -2 };
// An array of counts, or of those two.
void stream_row(struct json_stream *stream, const int64_t *cells, size_t count);
