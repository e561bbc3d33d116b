#include "report/text/json.h"

void print_json(FILE *out, json_t *value, size_t flags)
{
	json_dumpf(value, out, flags);
	fputc('\n', out);
	json_decref(value);
}

// In JSON, these characters of HTML's markup can only be within strings.
static int write_escaped(const char *text, size_t size, void *out)
{
	for (const char *end = text + size; text < end; text++) {
		if (*text == '<' || *text == '>' || *text == '&')
			fprintf(out, "\\u%04x", *text);
		else
			putc_unlocked(*text, out);
	}
	return 0;
}

void put_json_members(FILE *out, const char *before, json_t *members, const char *key)
{
	fputs(before, out);
	if (members)
		json_dump_callback(members, write_escaped, out, JSON_EMBED | JSON_COMPACT | JSON_REAL_PRECISION(16));
	if (key)
		fprintf(out, "%s\"%s\":", members ? "," : "", key);
	json_decref(members);
}
