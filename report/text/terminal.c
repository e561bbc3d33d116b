#include "report/text/terminal.h"

#include <limits.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/containers/bytes.h"
#include "base/text.h"
#include "report/model/overloads.h"

#define ELLIPSIS "\xe2\x80\xa6"

enum { NARROWEST = 12, LONGEST_WITH_ARGUMENTS = 120 };

struct terminal terminal_of(int descriptor)
{
	struct winsize size = {0};
	const char *no_colour = getenv("NO_COLOR"), *kind = getenv("TERM");
	uint64_t columns = 0;
	if (!isatty(descriptor))
		return (struct terminal){getenv("COLUMNS") && text_to_number(getenv("COLUMNS"), &columns) &&
		                                 columns <= USHRT_MAX
		                             ? (int)columns
		                             : 0};
	ioctl(descriptor, TIOCGWINSZ, &size);
	return (struct terminal){size.ws_col ? size.ws_col : 80,
	                         !(no_colour && *no_colour) && !(kind && strcmp(kind, "dumb") == 0)};
}

const char *terminal_style(const struct terminal *terminal, enum text_style style)
{
	static const char *const sequences[] = {
	    [STYLE_PLAIN] = "\033[0m",   [STYLE_HEADING] = "\033[1m", [STYLE_FAINT] = "\033[2m",
	    [STYLE_HOT] = "\033[31m",    [STYLE_WARM] = "\033[33m",   [STYLE_MANAGED] = "\033[32m",
	    [STYLE_KERNEL] = "\033[35m",
	};
	return terminal->has_colour ? sequences[style] : "";
}

enum text_style style_of_share(uint64_t part, uint64_t whole)
{
	return part > whole / 10 ? STYLE_HOT : part > whole / 50 ? STYLE_WARM : STYLE_PLAIN;
}

// By the first byte, which needs no locale: East Asian scripts and emoji take two columns.
static int columns_of_byte(char byte)
{
	uint8_t first = (uint8_t)byte;
	return (first & 0xc0) == 0x80 ? 0 : first >= 0xe3 ? 2 : 1;
}

int text_columns(const char *text)
{
	int columns = 0;
	for (; *text; text++)
		columns += columns_of_byte(*text);
	return columns;
}

static size_t bytes_that_fit(const char *text, int columns)
{
	size_t length = 0;
	while (text[length] && (columns -= columns_of_byte(text[length])) >= 0)
		length++;
	return length;
}

// As in operator<< or operator().
static bool follows_operator(const char *name, const char *at)
{
	for (bool is_angle = *at == '<' || *at == '>'; is_angle && at > name && strchr("<>-=", at[-1]);)
		at--;
	return at - name >= 8 && strncmp(at - 8, "operator", 8) == 0;
}

// Empties the brackets that are nested `depth` deep. One that opens the name, as in Rust's <T as Trait>::f or
// Mono's (wrapper ...), is part of it.
static void empty_brackets(char **name, const char *pair, int depth)
{
	bytes_t shorter = {0};
	const char *text = *name;
	int level = 0;
	for (const char *at = text; *at; at++) {
		bool is_bracket = !follows_operator(text, at) && at > text && at[-1] != '.';
		bool opens = is_bracket && *at == pair[0], closes = is_bracket && *at == pair[1] && level;
		level -= closes;
		if (level < depth)
			bytes_byte(&shorter, (uint8_t)*at);
		if (opens && ++level == depth && at[1] != pair[1])
			bytes_append(&shorter, ELLIPSIS, strlen(ELLIPSIS));
	}
	bytes_byte(&shorter, 0);
	if (!level && text_columns((char *)shorter.items) < text_columns(text))
		replace_string(name, (char *)shorter.items);
	array_free(&shorter);
}

// Leaves the file's name of a path.
static void drop_folders(char *name)
{
	char *first = strchr(name, '/'), *last = strrchr(name, '/');
	if (!first || first == name || !strchr(" :", first[-1]))
		return;
	memmove(first, last + 1, strlen(last + 1) + 1);
}

// Keeps the last two parts at least, which are a class and its method.
static bool drop_outer_namespace(char **name)
{
	const char *start = *name + (text_starts_with(*name, ELLIPSIS) ? strlen(ELLIPSIS) : 0),
	           *separator = strstr(start, "::") ? "::" : ".";
	const char *first = strstr(start, separator),
	           *second = first ? strstr(first + strlen(separator), separator) : NULL;
	if (!second || second > start + strcspn(start, "(") ||
	    (*separator == '.' && second > start + strcspn(start, " :")))
		return false;
	char *shorter = must_format(ELLIPSIS "%s", first + strlen(separator));
	free(*name);
	*name = shorter;
	return true;
}

char *shorten_name(const char *name, int columns)
{
	static const struct {
		const char *pair;
		int depth;
	} steps[] = {{"<>", 3}, {"<>", 2}, {"<>", 1}, {"()", 1}, {"[]", 1}};
	char *text = must_strdup(name);
	if (text_columns(text) > columns)
		drop_folders(text);
	for (size_t i = 0; i < COUNT_OF(steps) && text_columns(text) > columns; i++)
		empty_brackets(&text, steps[i].pair, steps[i].depth);
	while (text_columns(text) > columns && drop_outer_namespace(&text))
		;
	if (text_columns(text) <= columns)
		return text;
	char *cut = must_format("%.*s" ELLIPSIS, (int)bytes_that_fit(text, columns - 1), text);
	free(text);
	return cut;
}

// The name up to its parameters, which must not be cut short. NULL if that does not fit.
static char *shorten_method(const char *name, const char *parameters, int columns)
{
	char *whole = must_strndup(name, (size_t)(parameters - name));
	char *method = shorten_name(whole, columns > 1 ? columns : 1);
	free(whole);
	if (columns > 1 && !text_ends_with(method, ELLIPSIS))
		return method;
	free(method);
	return NULL;
}

char *shorten_function(const struct function *function, int columns)
{
	const char *name = function->name, *parameters = function->overload ? parameters_of(name) : NULL;
	char number[16];
	int width = snprintf(number, sizeof number, " #%u", function->overload);
	if (!parameters || text_columns(name) <= columns || columns <= width)
		return shorten_name(name, columns);
	char *method = shorten_method(name, parameters, columns - text_columns(parameters));
	char *start = method ? method : shorten_name(name, columns - width);
	char *text = must_format("%s%s", start, method ? parameters : number);
	free(start);
	return text;
}

static int room_of(const struct terminal *terminal, int used)
{
	return !terminal->width ? INT_MAX : terminal->width - used > NARROWEST ? terminal->width - used : NARROWEST;
}

void print_function(FILE *out, const struct terminal *terminal, const struct function *function,
                    bool is_inlined, int used)
{
	const char *module = text_file_name(function->module);
	bool says_module = *module && !function_lacks_symbol(function) && strcmp(function->name, module) != 0 &&
	                   (function->kind == FUNCTION_NATIVE || function->kind == FUNCTION_KERNEL);
	char *remark = is_inlined || !says_module ? must_strdup(is_inlined ? "  (inlined)" : "")
	                                          : must_format(*module == '[' ? "  %s" : "  (%s)", module);
	int room = room_of(terminal, used);
	char *name = shorten_function(function, room);
	// Where there is no width to keep to, only template arguments go, from the innermost.
	for (int depth = 3;
	     depth && !terminal->width && !terminal->keeps_names && text_columns(name) > LONGEST_WITH_ARGUMENTS;
	     depth--)
		empty_brackets(&name, "<>", depth);
	enum text_style style = function->kind == FUNCTION_MANAGED  ? STYLE_MANAGED
	                        : function->kind == FUNCTION_KERNEL ? STYLE_KERNEL
	                                                            : STYLE_PLAIN;
	fprintf(out, "%s%s%s", terminal_style(terminal, style), name, terminal_style(terminal, STYLE_PLAIN));
	if (*remark && text_columns(name) + text_columns(remark) <= room)
		fprintf(out, "%s%s%s", terminal_style(terminal, STYLE_FAINT), remark,
		        terminal_style(terminal, STYLE_PLAIN));
	fputc('\n', out);
	free(name);
	free(remark);
}

void print_fitted(FILE *out, const struct terminal *terminal, const char *text, int used)
{
	int room = room_of(terminal, used);
	bool fits = text_columns(text) <= room;
	fprintf(out, "%.*s%s\n", (int)bytes_that_fit(text, fits ? room : room - 1), text, fits ? "" : ELLIPSIS);
}

void print_wrapped(FILE *out, const struct terminal *terminal, const char *text, int used)
{
	for (;;) {
		size_t length = bytes_that_fit(text, room_of(terminal, used));
		const char *space = text[length] ? memrchr(text, ' ', length + 1) : NULL;
		length = space && space > text ? (size_t)(space - text) : length;
		fprintf(out, "%.*s\n", (int)length, text);
		text += length + (text[length] == ' ');
		if (!*text)
			return;
		fprintf(out, "%*s", used, "");
	}
}
