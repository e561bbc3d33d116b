#pragma once

#include "base/common.h"

// One line for the user: the cause, then the remedy.
struct error {
	char text[512];
};

// Returns false, so that a failing function can end with `return fail(...)`.
PRINTF_LIKE(2) bool fail(struct error *error, const char *format, ...);

// Prints "sonde: " and one line on stderr, in a single write, with control characters made harmless.
PRINTF_LIKE(1) void say(const char *format, ...);

// The same for a function that fails because of it: returns false.
PRINTF_LIKE(1) bool complain(const char *format, ...);

void say_line(const char *line);
