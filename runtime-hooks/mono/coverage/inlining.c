// When Mono 6.8 inlines into a covered method, it sizes that method's counters for the callee, and then writes
// past their end. Some of its wrappers are inlined whatever a profiler says, so only the optimization itself
// can be turned off. Mono cannot be asked for its optimizations, so the user's own are read again from the
// command line.
#include <stdio.h>

#include "base/text.h"
#include "runtime-hooks/mono/coverage/coverage.h"
#include "runtime-hooks/mono/unlisted.h"

struct choices {
	bytes_t optimizations;
	int verbosity;
};

static void take_option(struct choices *choices, const char *word)
{
	choices->verbosity += strcmp(word, "-v") == 0 || strcmp(word, "--verbose") == 0;
	if (!text_starts_with(word, "-O=") && !text_starts_with(word, "--optimize="))
		return;
	const char *list = strchr(word, '=') + 1;
	bytes_append(&choices->optimizations, list, strlen(list));
	bytes_append(&choices->optimizations, ",", *list != 0);
}

static void read_environment(struct choices *choices)
{
	const char *options = getenv("MONO_ENV_OPTIONS");
	char *words = must_strdup(options ? options : ""), *rest;
	for (char *word = strtok_r(words, " \t\n'\"", &rest); word; word = strtok_r(NULL, " \t\n'\"", &rest))
		take_option(choices, word);
	free(words);
}

// Up to the program's name.
static void read_arguments(struct choices *choices)
{
	FILE *file = fopen("/proc/self/cmdline", "re");
	char *word = NULL;
	size_t room = 0;
	for (bool is_operand = true; file && getdelim(&word, &room, 0, file) > 0 && (is_operand || *word == '-');) {
		take_option(choices, word);
		is_operand = strcmp(word, "--config") == 0;
	}
	free(word);
	if (file)
		fclose(file);
}

void inlining_turn_off(void)
{
	struct choices choices = {0};
	read_environment(&choices);
	read_arguments(&choices);
	bytes_string(&choices.optimizations, "-inline");
	mono_set_defaults(choices.verbosity,
	                  (uint32_t)mono_parse_default_optimizations((char *)choices.optimizations.items));
	array_free(&choices.optimizations);
}

bool inlining_would_consider(MonoMethod *method)
{
	enum { INLINED_BELOW = 20 };
	uint32_t size = INLINED_BELOW;
	MonoMethodHeader *header = mono_method_get_header(method);
	if (header) {
		mono_method_header_get_code(header, &size, NULL);
		mono_metadata_free_mh(header);
	}
	return size < INLINED_BELOW;
}
