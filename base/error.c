#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/text.h"

bool fail(struct error *error, const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	vsnprintf(error->text, sizeof error->text, format, arguments);
	va_end(arguments);
	return false;
}

__attribute__((format(printf, 1, 0))) static void say_formatted(const char *format, va_list arguments)
{
	char line[1024];
	vsnprintf(line, sizeof line, format, arguments);
	text_make_printable(line);
	fprintf(stderr, "sonde: %s\n", line);
}

void say(const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	say_formatted(format, arguments);
	va_end(arguments);
}

bool complain(const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	say_formatted(format, arguments);
	va_end(arguments);
	return false;
}

void say_line(const char *line)
{
	say("%s", line);
}
