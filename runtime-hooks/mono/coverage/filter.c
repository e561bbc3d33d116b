#include "runtime-hooks/mono/coverage/filter.h"

#include <errno.h>
#include <stdio.h>

#include "base/containers/bytes.h"
#include "base/text.h"

#define UTF8_MARK "\xef\xbb\xbf"
#define NO_BREAK_SPACE "\xc2\xa0"
#define SPACES " \t\f\v"
#define FORM "a line is + or -, then [ASSEMBLY], then the start of a class's full name, as in -[App]App.Net"

enum { LARGEST_FILE = 1 << 20 };

static void append_utf8(bytes_t *text, uint32_t point)
{
	static const uint8_t leads[] = {0, 0xc0, 0xe0, 0xf0};
	int more = (point >= 0x80) + (point >= 0x800) + (point >= 0x10000);
	bytes_byte(text, leads[more] | point >> 6 * more);
	while (more--)
		bytes_byte(text, 0x80 | (point >> 6 * more & 0x3f));
}

// iconv would load a module of its own, which small installations lack. Without a mark, UTF-16 shows by the
// zero half of its first character.
static bytes_t to_utf8(const uint8_t *bytes, size_t size)
{
	bytes_t text = {0};
	bool is_little = size >= 2 && ((bytes[0] == 0xff && bytes[1] == 0xfe) || (bytes[0] && !bytes[1]));
	bool is_big = size >= 2 && ((bytes[0] == 0xfe && bytes[1] == 0xff) || (!bytes[0] && bytes[1]));
	if (!is_little && !is_big)
		bytes_append(&text, bytes, size);
	uint32_t high = 0;
	for (size_t i = 0; (is_little || is_big) && i + 1 < size; i += 2) {
		uint32_t unit = (uint32_t)bytes[i + is_little] << 8 | bytes[i + is_big];
		bool is_high = unit >> 10 == 0xd800 >> 10;
		if (!is_high)
			append_utf8(&text, high ? 0x10000 + ((high & 0x3ff) << 10) + (unit & 0x3ff) : unit);
		high = is_high ? unit : 0;
	}
	bytes_byte(&text, 0);
	return text;
}

// Marks turn up in the middle when files are joined.
static void blank_out(char *line, const char *sequence)
{
	while ((line = strstr(line, sequence)))
		memset(line, ' ', strlen(sequence));
}

static char *trimmed(char *text)
{
	text += strspn(text, SPACES);
	for (char *end = text + strlen(text); end > text && strchr(SPACES, end[-1]);)
		*--end = 0;
	return text;
}

static bool add_line(struct filter *filter, char *line, struct error *error)
{
	blank_out(line, UTF8_MARK);
	blank_out(line, NO_BREAK_SPACE);
	line[strcspn(line, "#;")] = 0;
	if (strstr(line, "//"))
		*strstr(line, "//") = 0;
	line = trimmed(line);
	if (!*line)
		return true;
	char shown[100];
	snprintf(shown, sizeof shown, "%s", line);
	char *image = trimmed(line + 1), *close = *image == '[' ? strchr(image, ']') : NULL,
	     *class = close ? trimmed(close + 1) : image;
	if (close) {
		*close = 0;
		image = trimmed(image + 1);
	}
	if (strpbrk(shown, "*?"))
		return fail(error, "'%s' has a wildcard; none is needed, since " FORM, shown);
	if (!strchr("+-", *line) || !*image || strchr("[]+-", *class ? *class : '.') || strpbrk(class, SPACES) ||
	    (strchr(class, ']') && !strchr(class, '[')))
		return fail(error, "'%s' makes no sense; " FORM, shown);
	// Reflection and IL have other signs before a nested class.
	for (char *at = class; (at = strpbrk(at, "+/"));)
		*at = '.';
	array_push(&filter->lines,
	           {*line == '+', close ? must_format("[%s]%s", image, class) : must_strdup(class)});
	return true;
}

static bool matches(const char *subject, const char *text)
{
	return *text == '[' ? text_starts_with(subject, text) : strstr(subject, text) != NULL;
}

// A + at the top selects, unless it is an exception to a - further down.
static bool begins_with_selection(const struct filter *filter)
{
	for (size_t i = 0; i < filter->lines.count && filter->lines.items[i].includes; i++) {
		bool is_exception = false;
		array_each (line, &filter->lines)
			is_exception |= !line->includes && matches(filter->lines.items[i].text, line->text);
		if (!is_exception)
			return true;
	}
	return false;
}

bool filter_add_text(struct filter *filter, const uint8_t *bytes, size_t size, struct error *error)
{
	bytes_t text = to_utf8(bytes, size);
	struct error cause;
	char *line = (char *)text.items;
	bool is_sound =
	    strlen(line) + 1 == text.count || fail(error, "it is no text in UTF-8 or UTF-16; save it as one");
	for (size_t number = 1; is_sound && *line; number++) {
		char *end = line + strcspn(line, "\r\n"), *next = end + (*end != 0) + text_starts_with(end, "\r\n");
		*end = 0;
		is_sound = add_line(filter, line, &cause) || fail(error, "line %zu: %s", number, cause.text);
		line = next;
	}
	array_free(&text);
	filter->is_selection = begins_with_selection(filter);
	return is_sound;
}

bool filter_add_file(struct filter *filter, const char *path, struct error *error)
{
	FILE *file = fopen(path, "re");
	if (!file)
		return fail(error, "%s; check the path after covfilter-file=", strerror(errno));
	uint8_t *bytes = must_calloc(LARGEST_FILE + 1, 1);
	size_t size = fread(bytes, 1, LARGEST_FILE + 1, file);
	bool works = ferror(file) ? fail(error, "%s; check the path after covfilter-file=", strerror(errno))
	             : size > LARGEST_FILE
	                 ? fail(error, "it is larger than 1 MB; name namespaces in it instead of classes")
	                 : filter_add_text(filter, bytes, size, error);
	free(bytes);
	fclose(file);
	return works;
}

bool filter_covers(const struct filter *filter, const char *image, const char *class)
{
	char *subject = must_format("[%s]%s", image, class);
	const struct filter_line *including = NULL;
	bool is_covered = !filter->is_selection;
	array_each (line, &filter->lines) {
		if (!matches(subject, line->text))
			continue;
		bool is_narrower =
		    including && strlen(line->text) > strlen(including->text) && matches(line->text, including->text);
		if (line->includes || !including || is_narrower ||
		    (*line->text != '[' && text_ends_with(including->text, "]")))
			is_covered = line->includes;
		including = line->includes ? line : including;
	}
	free(subject);
	return is_covered;
}

bool filter_may_cover(const struct filter *filter, const char *image)
{
	char *prefix = must_format("[%s]", image);
	bool may_cover = filter_covers(filter, image, "");
	array_each (line, &filter->lines)
		may_cover |= line->includes && (*line->text != '[' || text_starts_with(line->text, prefix));
	free(prefix);
	return may_cover;
}

void filter_free(struct filter *filter)
{
	array_each (line, &filter->lines)
		free(line->text);
	array_free(&filter->lines);
}
