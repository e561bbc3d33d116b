#include "base/text.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

// The length of the printable character at `at`, or 0.
static size_t printable_length(const unsigned char *at)
{
	static const uint32_t least_of_length[] = {0, 0, 0xa0, 0x800, 0x10000};
	if (*at < 0x80)
		return *at >= 0x20 && *at != 0x7f;
	size_t length = *at >= 0xf8 ? 0 : *at >= 0xf0 ? 4 : *at >= 0xe0 ? 3 : *at >= 0xc0 ? 2 : 0;
	uint32_t code = *at & (0x7fu >> length);
	for (size_t i = 1; i < length; i++) {
		if ((at[i] & 0xc0) != 0x80)
			return 0;
		code = code << 6 | (at[i] & 0x3f);
	}
	bool surrogate = code >= 0xd800 && code < 0xe000;
	bool reorders_or_breaks_lines = (code >= 0x2028 && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);
	return code < least_of_length[length] || code > 0x10ffff || surrogate || reorders_or_breaks_lines ? 0
	                                                                                                  : length;
}

void text_make_printable(char *text)
{
	while (*text) {
		size_t length = printable_length((const unsigned char *)text);
		if (!length)
			*text++ = '?';
		text += length;
	}
}

bool text_starts_with(const char *text, const char *prefix)
{
	return strncmp(text, prefix, strlen(prefix)) == 0;
}

const char *text_after(const char *text, const char *prefix)
{
	return text_starts_with(text, prefix) ? text + strlen(prefix) : NULL;
}

bool text_ends_with(const char *text, const char *suffix)
{
	size_t length = strlen(text), suffix_length = strlen(suffix);
	return length >= suffix_length && strcmp(text + length - suffix_length, suffix) == 0;
}

bool text_is_in_list(const char *text, const char *list, char separator)
{
	for (const char *end; *list; list = end + (*end != 0)) {
		end = strchrnul(list, separator);
		if (text_after(list, text) == end)
			return true;
	}
	return false;
}

const char *text_file_name(const char *path)
{
	const char *slash = strrchr(path, '/');
	return slash ? slash + 1 : path;
}

bool text_to_number(const char *text, uint64_t *number)
{
	char *end;
	errno = 0;
	*number = strtoull(text, &end, 10);
	return *text >= '0' && *text <= '9' && !*end && !errno;
}

unsigned text_distance(const char *a, const char *b)
{
	enum { LONGEST = 64 };
	size_t length = strlen(b);
	unsigned row[LONGEST];
	if (length >= LONGEST || strlen(a) >= LONGEST)
		return LONGEST;
	for (unsigned j = 0; j < LONGEST; j++)
		row[j] = j;
	for (; *a; a++) {
		unsigned diagonal = row[0]++;
		for (size_t j = 1; j <= length; j++) {
			unsigned best = (unsigned)min_u64(diagonal + (*a != b[j - 1]), min_u64(row[j], row[j - 1]) + 1);
			diagonal = row[j];
			row[j] = best;
		}
	}
	return row[length];
}
