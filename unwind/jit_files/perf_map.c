#include <ctype.h>
#include <errno.h>

#include "unwind/jit_files/jit_readers.h"
#include "unwind/runtime.h"

static bool take_number(char **at, uint64_t *number)
{
	errno = 0;
	if (!isxdigit((unsigned char)**at))
		return false;
	*number = strtoull(*at, at, 16);
	size_t gap = strspn(*at, " \t");
	*at += gap;
	return gap && !errno;
}

// START SIZE NAME
static bool take_line(struct jit_reader *reader, char *line)
{
	struct jit_event event = {0};
	if (!take_number(&line, &event.code.start) || !take_number(&line, &event.code.size) || !*line ||
	    !is_code_range(event.code.start, event.code.size))
		return false;
	char *name = runtime_parse_name(line, &event.code);
	reader->take(reader->context, &event);
	free(name);
	return true;
}

size_t perf_map_read(struct jit_reader *reader, struct cursor bytes)
{
	size_t all = bytes.left;
	for (const uint8_t *end; bytes.left && (end = memchr(bytes.at, '\n', bytes.left));) {
		struct cursor text = cursor_take(&bytes, (size_t)(end - bytes.at) + 1);
		size_t length = text.left - 1 - (text.left > 1 && end[-1] == '\r');
		char *line = must_strndup((const char *)text.at, min_u64(length, LONGEST_MAP_LINE));
		if (reader->is_out_of_sync || length > LONGEST_MAP_LINE || (length && !take_line(reader, line)))
			reader->malformed++;
		reader->is_out_of_sync = false;
		free(line);
	}
	reader->is_out_of_sync |= bytes.left > LONGEST_MAP_LINE;
	return reader->is_out_of_sync ? all : all - bytes.left;
}

void jit_reader_free(struct jit_reader *reader)
{
	array_free(&reader->lines);
}
