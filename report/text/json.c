#include "report/text/json.h"

void print_json(FILE *out, json_t *value, size_t flags)
{
	json_dumpf(value, out, flags);
	fputc('\n', out);
	json_decref(value);
}

// In JSON, these characters of HTML's markup can only be within strings.
static int write_escaped(const char *text, size_t size, void *out)
{
	for (const char *end = text + size; text < end; text++) {
		if (*text == '<' || *text == '>' || *text == '&')
			fprintf(out, "\\u%04x", *text);
		else
			putc_unlocked(*text, out);
	}
	return 0;
}

static void begin_value(struct json_stream *stream)
{
	if (stream->needs_comma)
		putc_unlocked(',', stream->out);
	stream->needs_comma = true;
}

void stream_open(struct json_stream *stream, const char *key, char bracket)
{
	begin_value(stream);
	if (key)
		fprintf(stream->out, "\"%s\":", key);
	putc_unlocked(bracket, stream->out);
	stream->needs_comma = false;
}

void stream_close(struct json_stream *stream, char bracket)
{
	putc_unlocked(bracket, stream->out);
	stream->needs_comma = true;
}

void stream_members(struct json_stream *stream, json_t *members)
{
	begin_value(stream);
	json_dump_callback(members, write_escaped, stream->out,
	                   JSON_EMBED | JSON_COMPACT | JSON_REAL_PRECISION(16));
	json_decref(members);
}

void stream_text(struct json_stream *stream, const char *text)
{
	stream_open(stream, NULL, '"');
	for (; *text; text++) {
		if (*text == '"' || *text == '\\')
			putc_unlocked('\\', stream->out);
		write_escaped(text, 1, stream->out);
	}
	stream_close(stream, '"');
}

// printf would take most of an export's time.
void stream_count(struct json_stream *stream, uint64_t count)
{
	char digits[20];
	size_t length = 0;
	do
		digits[length++] = (char)('0' + count % 10);
	while (count /= 10);
	begin_value(stream);
	while (length)
		putc_unlocked(digits[--length], stream->out);
}

void stream_real(struct json_stream *stream, const char *format, double number)
{
	begin_value(stream);
	fprintf(stream->out, format, number);
}

void stream_row(struct json_stream *stream, const int64_t *cells, size_t count)
{
	stream_open(stream, NULL, '[');
	for (size_t i = 0; i < count; i++) {
		if (cells[i] >= 0) {
			stream_count(stream, (uint64_t)cells[i]);
		} else {
			begin_value(stream);
			fputs_unlocked(cells[i] == CELL_NULL ? "null" : "false", stream->out);
		}
	}
	stream_close(stream, ']');
}
