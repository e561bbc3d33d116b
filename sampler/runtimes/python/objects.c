// Strings and bytes.
#include <iconv.h>

#include "sampler/runtimes/python/python.h"

enum { LONGEST_TEXT = 1024, LONGEST_BYTES = 1 << 20, LARGEST_HEADER = 96 };

// Stops at what is no character, such as a surrogate.
static char *as_utf8(const uint8_t *units, size_t width, size_t length)
{
	wchar_t wide[LONGEST_TEXT] = {0};
	for (size_t i = 0; i < length; i++)
		memcpy(&wide[i], units + i * width, width);
	size_t left = length * sizeof *wide, room = left;
	char *text = must_calloc(room + 1, 1), *from = (char *)wide, *to = text;
	iconv_t converter = iconv_open("UTF-8", "WCHAR_T");
	if (converter != (iconv_t)-1) {
		iconv(converter, &from, &left, &to, &room);
		iconv_close(converter);
	}
	return text;
}

char *python_read_text(const struct python *python, const struct thread *thread, uint64_t address)
{
	const struct python_layout *layout = &python->layout;
	uint64_t header[LARGEST_HEADER / sizeof(uint64_t)];
	uint8_t units[LONGEST_TEXT * sizeof(wchar_t)];
	if (!thread_read_memory(thread, address, header, layout->ascii_data) ||
	    header[layout->type / 8] != python->text_type)
		return NULL;
	uint64_t state = header[layout->text_state / 8],
	         length = min_u64(header[layout->text_length / 8], LONGEST_TEXT);
	size_t width = state >> layout->text_kind_bit & 7;
	bool is_ascii = state >> layout->text_ascii_bit & 1;
	if (!(state >> layout->text_compact_bit & 1) || (width != 1 && width != 2 && width != 4) ||
	    !thread_read_memory(thread, address + (is_ascii ? layout->ascii_data : layout->compact_data), units,
	                        length * width))
		return NULL;
	return is_ascii ? must_strndup((const char *)units, length) : as_utf8(units, width, length);
}

bool python_read_bytes(const struct python *python, const struct thread *thread, uint64_t address,
                       bytes_t *bytes)
{
	uint64_t size;
	if (!thread_read_memory(thread, address + python->layout.size, &size, sizeof size) || size > LONGEST_BYTES)
		return false;
	bytes->count = size;
	return thread_read_memory(thread, address + python->layout.bytes_data, array_reserve(bytes, size), size);
}
