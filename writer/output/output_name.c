#include "writer/output/output_name.h"

#include <limits.h>
#include <stdio.h>
#include <time.h>

#include "base/containers/bytes.h"
#include "base/text.h"

char *output_name_resolve(const char *typed, int pid, uint64_t date)
{
	char *pattern = *typed == '+' ? must_format("%s.%d", typed + 1, pid) : must_strdup(typed);
	if (!strstr(pattern, "%p") && !strstr(pattern, "%t"))
		return pattern;
	bytes_t name = {0};
	for (const char *at = pattern; *at; at++) {
		char piece[32] = {*at};
		struct tm utc;
		if (*at == '%') {
			if (!*++at)
				break;
			if (*at == 'p')
				snprintf(piece, sizeof piece, "%d", pid);
			else if (*at == 't' && gmtime_r(&(time_t){(time_t)(date / SECOND)}, &utc))
				strftime(piece, sizeof piece, "%Y%m%d%H%M%S", &utc);
			else if (*at != '%')
				piece[1] = *at;
		}
		bytes_append(&name, piece, strlen(piece));
	}
	bytes_byte(&name, 0);
	free(pattern);
	return (char *)name.items;
}

struct output *output_name_open(const char *name, struct error *error)
{
	uint64_t descriptor;
	if (*name == '|')
		return output_to_command(name + 1, error);
	if (*name != '#')
		return output_to_file(name, error);
	if (text_to_number(name + 1, &descriptor) && descriptor <= INT_MAX)
		return output_to_descriptor((int)descriptor, error);
	fail(error, "'#' must be followed by the number of a descriptor");
	return NULL;
}
