#include "base/alloc.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static _Thread_local void (*failure_handler)(void);

void alloc_on_failure(void (*handler)(void))
{
	failure_handler = handler;
}

static void *checked(void *block)
{
	if (block)
		return block;
	if (failure_handler)
		failure_handler();
	fputs("sonde: out of memory\n", stderr);
	_Exit(2);
}

void *must_calloc(size_t count, size_t size)
{
	return checked(calloc(count ? count : 1, size ? size : 1));
}

void *must_realloc(void *block, size_t count, size_t size)
{
	return checked(reallocarray(block, count ? count : 1, size ? size : 1));
}

void *must_memdup(const void *bytes, size_t size)
{
	void *copy = must_realloc(NULL, size, 1);
	return size ? memcpy(copy, bytes, size) : copy;
}

char *must_strdup(const char *text)
{
	return checked(strdup(text));
}

char *must_strndup(const char *text, size_t most)
{
	return checked(strndup(text, most));
}

char *must_format(const char *format, ...)
{
	va_list arguments;
	char *text;
	va_start(arguments, format);
	int length = vasprintf(&text, format, arguments);
	va_end(arguments);
	return checked(length < 0 ? NULL : text);
}

void replace_string(char **slot, const char *text)
{
	char *copy = must_strdup(text);
	free(*slot);
	*slot = copy;
}
