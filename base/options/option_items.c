#include "base/options/option_items.h"

#include <limits.h>
#include <stdio.h>

#include "base/containers/bytes.h"
#include "base/text.h"

// Copies one item without its quotes and backslashes, and returns where the next begins.
static const char *take_item(const char *text, bytes_t *item)
{
	char quote = 0;
	for (item->count = 0; *text && (quote || *text != ','); text++) {
		if (*text == '\\') {
			if (text[1])
				bytes_byte(item, (uint8_t) * ++text);
		} else if (*text == quote) {
			quote = 0;
		} else if (!quote && (*text == '\'' || *text == '"')) {
			quote = *text;
		} else {
			bytes_byte(item, (uint8_t)*text);
		}
	}
	bytes_byte(item, 0);
	return text + (*text == ',');
}

void option_items_each(const char *text, void (*warn)(const char *line),
                       void (*visit)(void *context, const struct option_item *item), void *context)
{
	char *profiler = must_strndup(text, strcspn(text, ":"));
	bytes_t bytes = {0};
	bool is_first = true;
	for (text += strlen(profiler), text += *text == ':'; *text;) {
		text = take_item(text, &bytes);
		const char *item = (const char *)bytes.items, *equals = strchr(item, '=');
		if (!*item)
			continue;
		char *name = must_strndup(item, strcspn(item, "="));
		visit(context, &(struct option_item){item, name, equals ? equals + 1 : NULL, is_first, profiler, warn});
		free(name);
		is_first = false;
	}
	array_free(&bytes);
	free(profiler);
}

bool option_is(const struct option_item *item, const char *name)
{
	return strcmp(item->name, name) == 0;
}

void option_complain(const struct option_item *item, const char *advice)
{
	char line[512];
	snprintf(line, sizeof line, "Could not parse argument '%.200s': %s", item->text, advice);
	item->warn(line);
}

void option_complain_unknown(const struct option_item *item, const char *known)
{
	enum { MOST_SLIPS = 2 };
	char advice[200], *rest, *names = must_strdup(known);
	unsigned least = strlen(item->name) > MOST_SLIPS ? MOST_SLIPS + 1 : 1;
	snprintf(advice, sizeof advice, "--profile=%.40s:help lists the options", item->profiler);
	for (const char *name = strtok_r(names, " ", &rest); name; name = strtok_r(NULL, " ", &rest)) {
		unsigned distance = text_distance(item->name, name);
		if (distance < least)
			snprintf(advice, sizeof advice, distance ? "did you mean '%s'?" : "'%s' takes no value", name);
		least = distance < least ? distance : least;
	}
	free(names);
	option_complain(item, advice);
}

bool option_number(const struct option_item *item, uint64_t *number)
{
	uint64_t given;
	if (item->value && text_to_number(item->value, &given)) {
		*number = min_u64(given, INT_MAX);
		return true;
	}
	char advice[120];
	snprintf(advice, sizeof advice, "it needs a whole number, as in %.40s=64", item->name);
	option_complain(item, advice);
	return false;
}

bool option_port(const struct option_item *item, uint64_t *port)
{
	uint64_t given;
	if (item->value && text_to_number(item->value, &given) && given <= UINT16_MAX) {
		*port = given;
		return true;
	}
	option_complain(item, "it needs a number up to 65535, or 0 for any free port");
	return false;
}

bool option_text(const struct option_item *item, const char *example, char **text)
{
	if (item->value && *item->value) {
		replace_string(text, item->value);
		return true;
	}
	char advice[200];
	snprintf(advice, sizeof advice, "it needs a value, as in %.40s=%s", item->name, example);
	option_complain(item, advice);
	return false;
}
