// Text that fits a terminal.
#pragma once

#include <stdio.h>

#include "report/model/profile.h"

// A zeroed one is for a file: no limit, no colour. COLUMNS gives that a width.
struct terminal {
	int width;
	bool has_colour;
	bool keeps_names; // whole, unless it has a width
};

struct terminal terminal_of(int descriptor);

enum text_style { STYLE_PLAIN, STYLE_HEADING, STYLE_FAINT, STYLE_HOT, STYLE_WARM, STYLE_MANAGED, STYLE_KERNEL };

// The escape sequence, or "" without colour.
const char *terminal_style(const struct terminal *terminal, enum text_style style);
enum text_style style_of_share(uint64_t part, uint64_t whole);

int text_columns(const char *text);
// Gives up template arguments first, then parameters, folders and namespaces, and only then the end. The caller
// frees the result.
char *shorten_name(const char *name, int columns);
// The same, but an overload keeps its parameters, or else ends in its number, as in "List.add(…) #2".
char *shorten_function(const struct function *function, int columns);

// Prints the name, and its module if there is room, on a line of which `used` columns are taken. Ends the line.
void print_function(FILE *out, const struct terminal *terminal, const struct function *function,
                    bool is_inlined, int used);
// Prints a line of any text, cut to fit.
void print_fitted(FILE *out, const struct terminal *terminal, const char *text, int used);
// Prints any text, wrapped at an indent of `used`.
void print_wrapped(FILE *out, const struct terminal *terminal, const char *text, int used);
