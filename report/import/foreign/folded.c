// Folded stacks: on each line the frames from the root, with `;` between, and a count.
#include <iconv.h>
#include <math.h>

#include "base/text.h"
#include "report/import/foreign/definitions.h"
#include "report/import/foreign/foreign.h"

#define BLANKS " \t"
#define UTF8_MARK "\xef\xbb\xbf"
#define LARGEST_FILE (1024 * MIB)
#define LONGEST_LINE (16 * MIB)

struct reader {
	struct builder *builder;
	struct error *error;
	struct cursor text;
	size_t line_number, stack_count;
	bytes_t line;
	ARRAY(struct raw_place) places; // of the frame that is being put together
	bool has_two_counts;            // on every line, as difffolded.pl writes them
	bool takes_first_count;
	size_t scale; // an index in `scales`
	double sum;
};

// Weights are whole, so counts with fractions are kept in a smaller unit.
static const struct {
	double factor;
	const char *name;
} scales[] = {{1, "counts"}, {1e3, "thousandths"}, {1e6, "millionths"}, {1e9, "billionths"}};

static bool is_utf16(struct cursor start)
{
	uint64_t mark = cursor_fixed(&start, 2);
	return mark == 0xfeff || mark == 0xfffe;
}

bool looks_like_text(struct cursor start)
{
	return is_utf16(start) || !memchr(start.at, 0, start.left);
}

static bool convert_utf16(struct cursor *text, bytes_t *converted, struct error *error)
{
	iconv_t converter = iconv_open("UTF-8", "UTF-16");
	size_t room = text->left / 2 * 3;
	char *from = (char *)text->at, *to = (char *)array_reserve(converted, room);
	bool is_open = (intptr_t)converter != -1,
	     works = is_open && iconv(converter, &from, &text->left, &to, &room) != SIZE_MAX;
	if (is_open)
		iconv_close(converter);
	*text = cursor_over(converted->items, (size_t)(to - (char *)converted->items));
	return works || fail(error, "it begins as UTF-16 but cannot be converted from that; save it as UTF-8");
}

static char *trim(char *text)
{
	text += strspn(text, BLANKS);
	size_t length = strlen(text);
	while (length && strchr(BLANKS, text[length - 1]))
		text[--length] = 0;
	return text;
}

// The next line that is neither blank nor a comment, or NULL.
static char *next_line(struct reader *reader)
{
	enum { END_OF_DOS_FILE = 0x1a };
	while (reader->text.left) {
		const uint8_t *at = reader->text.at;
		size_t length = 0, most = min_u64(reader->text.left, LONGEST_LINE + 1);
		while (length < most && at[length] != '\n' && at[length] != '\r')
			length++;
		size_t ending = reader->text.left - length >= 2 && memcmp(at + length, "\r\n", 2) == 0 ? 2 : 1;
		cursor_take(&reader->text, min_u64(length + ending, reader->text.left));
		reader->line_number++;
		reader->line.count = 0;
		bytes_append(&reader->line, at, length);
		bytes_byte(&reader->line, 0);
		char *line = (char *)reader->line.items;
		// Files that were joined have a mark each.
		line += text_starts_with(line, UTF8_MARK) ? strlen(UTF8_MARK) : 0;
		// Blanks at the start stay, since py-spy writes an empty stack as a space and a count.
		char first = *trim(line);
		if (length > LONGEST_LINE || (length && !*at) || (first && first != '#' && first != END_OF_DOS_FILE))
			return line;
	}
	return NULL;
}

static char *last_word(char *line)
{
	char *word = line + strlen(line);
	while (word > line && !strchr(BLANKS, word[-1]))
		word--;
	return word;
}

// Takes the last word off the line if it is a number that follows something.
static bool take_count(char *line, double *count)
{
	char *word = last_word(line), *end;
	*count = strtod(word, &end);
	if (word == line || end == word || *end || word[strspn(word, "0123456789.eE+-")])
		return false;
	*word = 0;
	trim(line);
	return true;
}

static bool refuse_count(const struct reader *reader, char *line)
{
	const char *word = last_word(line);
	if (word > line && !word[strspn(word, "0123456789.,'_")])
		return fail(
		    reader->error,
		    "line %zu ends in '%.40s'; write a count without separators, and any fraction after a point",
		    reader->line_number, word);
	if (reader->stack_count)
		return fail(reader->error,
		            "line %zu does not end in a space and a count: '%s%s'; write it like 'main;parse 42', or "
		            "begin it with #",
		            reader->line_number, strlen(line) > 60 ? "..." : "",
		            line + saturating_sub(strlen(line), 60));
	return fail(
	    reader->error,
	    "it is not a .sonde or .mlpd log, perf.data or pprof, and line %zu is no folded stack like "
	    "'main;parse 42': '%.60s'; begin such a line with #, or make a log with 'sonde record -- COMMAND'",
	    reader->line_number, line);
}

static bool note_count(struct reader *reader, double count)
{
	for (; reader->scale + 1 < COUNT_OF(scales); reader->scale++) {
		double scaled = count * scales[reader->scale].factor;
		if (fabs(scaled - round(scaled)) <= scaled * 1e-14)
			break;
	}
	reader->sum += count;
	return count >= 0 ||
	       fail(reader->error, "line %zu has the count %g; for a difference, give both files to 'sonde diff'",
	            reader->line_number, count);
}

// Checks every line, and finds out what the counts are like.
static bool survey(struct reader *reader)
{
	double count;
	for (char *line; (line = next_line(reader)); reader->stack_count++) {
		if (reader->line.count > LONGEST_LINE + 1)
			return fail(reader->error, "line %zu is longer than 16 MB; a line holds one stack",
			            reader->line_number);
		if (!take_count(line, &count))
			return refuse_count(reader, line);
		if (!note_count(reader, count))
			return false;
		reader->has_two_counts = reader->has_two_counts && take_count(line, &count) && count >= 0;
		if (reader->has_two_counts)
			note_count(reader, count);
	}
	while (reader->scale && reader->sum * scales[reader->scale].factor >= (double)LARGEST_WEIGHT)
		reader->scale--;
	if (reader->sum >= (double)LARGEST_WEIGHT)
		return fail(reader->error, "its counts add up to more than 2^54; divide them all by one number");
	return reader->stack_count || fail(reader->error, "it has only blank lines and comments; record it again");
}

// The letter of an ending such as _[k], which is taken off; or 0.
static char take_annotation(char *name)
{
	char *ending = name + saturating_sub(strlen(name), 4);
	if (ending == name || !text_starts_with(ending, "_[") || ending[3] != ']' || !strchr("kij01", ending[2]))
		return 0;
	*ending = 0;
	return ending[2];
}

// py-spy's `work (app.py:12)` becomes `work (app.py)`, so that a function's lines add up.
static struct source_line take_python_line(struct builder *builder, char *name)
{
	char *file = strstr(name, " ("), *colon = strrchr(name, ':'), *end;
	if (!file || !colon || colon < file + 5 || (colon[-1] != '>' && !text_starts_with(colon - 3, ".py")))
		return (struct source_line){0};
	uint32_t number = (uint32_t)strtoul(colon + 1, &end, 10);
	if (end == colon + 1 || strcmp(end, ")") != 0)
		return (struct source_line){0};
	*colon = 0;
	struct source_line line = {define_module(builder, file + 2, ""), number};
	memcpy(colon, ")", sizeof ")");
	return line;
}

static uint32_t end_frame(struct reader *reader, uint32_t caller)
{
	size_t count = reader->places.count;
	reader->places.count = 0;
	return count ? builder_stack_with(reader->builder, caller,
	                                  define_frame(reader->builder, 0, 0, reader->places.items, count))
	             : caller;
}

// Gives 0 if it is too deep.
static uint32_t define_stack(struct reader *reader, char *frames)
{
	struct builder *builder = reader->builder;
	enum function_kind kind = FUNCTION_NATIVE;
	uint32_t stack = 0;
	for (size_t depth = 0; frames; depth++) {
		if (depth == DEEPEST_STACK)
			return 0;
		char *name = trim(strsep(&frames, ";"));
		if (!*name)
			continue;
		char annotation = take_annotation(name);
		if (annotation != 'i' || reader->places.count == DEEPEST_INLINING)
			stack = end_frame(reader, stack);
		if (annotation != 'i')
			kind = annotation == 'k' ? FUNCTION_KERNEL : annotation ? FUNCTION_MANAGED : FUNCTION_NATIVE;
		struct source_line line = take_python_line(builder, name);
		uint32_t module = kind == FUNCTION_KERNEL ? define_module(builder, KERNEL_MODULE_NAME, "") : 0;
		array_push(&reader->places, {define_function(builder, name, module, kind), line});
	}
	stack = end_frame(reader, stack);
	return stack ? stack : builder_stack_with(builder, 0, define_marker_frame(builder, MARKER_UNKNOWN));
}

static bool add_stacks(struct reader *reader)
{
	struct builder *builder = reader->builder;
	uint32_t thread = define_thread(builder, "", 0, "all threads", 0);
	for (char *line; !builder_is_too_large(builder) && (line = next_line(reader));) {
		double count, first = 0;
		take_count(line, &count);
		if (reader->has_two_counts)
			take_count(line, &first);
		count = reader->takes_first_count ? first : count;
		uint32_t stack = define_stack(reader, line);
		if (!stack)
			return fail(reader->error, "line %zu has more than 100,000 frames; cut its stack short",
			            reader->line_number);
		uint64_t weight = (uint64_t)round(count * scales[reader->scale].factor);
		builder_add(builder, &(struct row){thread, stack, .weight = weight, .records = (uint64_t)ceil(count)},
		            0);
	}
	return true;
}

static bool read_text(struct reader *reader)
{
	struct profile *profile = reader->builder->profile;
	const char *event = reader->builder->reading.event;
	struct cursor text = reader->text;
	bool wants_one_count = event && strcmp(event, scales[0].name) == 0;
	reader->has_two_counts = !wants_one_count;
	if (!survey(reader))
		return false;
	reader->takes_first_count = event && strcmp(event, "before") == 0;
	if (event && !wants_one_count && !(reader->has_two_counts && text_is_in_list(event, "before,after", ',')))
		return fail(reader->error, "folded stacks have no event '%s'; %s", event,
		            reader->has_two_counts ? "try before or after" : "leave out --event");
	if (reader->has_two_counts && !event)
		profile_add_note(profile,
		                 "every line ends in two numbers, as from difffolded.pl, and the second is shown; "
		                 "--event before shows the first, and --event counts takes it as part of a name");
	if (reader->scale)
		profile_add_note(profile,
		                 profile_format(profile, "some counts have a fraction after a point, so all are in %s",
		                                scales[reader->scale].name));
	builder_set_sampling(reader->builder, MODE_EVENT, 1);
	builder_add_event(reader->builder, scales[reader->scale].name);
	profile->engine = "folded stacks, whose counts have no unit";
	reader->text = text;
	reader->line_number = 0;
	return add_stacks(reader);
}

bool import_folded(struct input *input, struct builder *builder, struct error *error)
{
	struct reader reader = {builder, error, input_peek_all(input, LARGEST_FILE)};
	bytes_t converted = {0};
	if (reader.text.overrun)
		return fail(error, "it is text of more than 1 GB; if it has folded stacks, add up the equal ones");
	if (input_is_damaged(input))
		return fail(error, "its gzip stream is cut short or damaged; copy it again");
	bool works =
	    (!is_utf16(reader.text) || convert_utf16(&reader.text, &converted, error)) && read_text(&reader);
	array_free(&converted);
	array_free(&reader.line);
	array_free(&reader.places);
	return works;
}
