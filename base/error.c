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

void say(const char *format, ...)
{
	char line[1024];
	va_list arguments;
	va_start(arguments, format);
	vsnprintf(line, sizeof line, format, arguments);
	va_end(arguments);
	text_make_printable(line);
	fprintf(stderr, "sonde: %s\n", line);
}

void say_line(const char *line)
{
	say("%s", line);
}
