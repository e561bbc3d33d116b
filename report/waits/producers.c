// Workers that wait for a job and producers that wait for room do the same things: each sleeps on a condition
// until a thread at the queue's other end wakes it. Only the program's own words tell them apart.
#include <ctype.h>

#include "base/text.h"
#include "report/waits/ranking.h"

// The queue's function may wait through a wrapper. Further out, names are about the thread's whole work.
enum { OWN_CALLERS_SEARCHED = 3 };

enum { LONGEST_WORD = 16 };

// Reads the next word of snake_case or camelCase, in lower case. Returns NULL at the end.
static const char *take_word(const char *at, const char *end, char word[LONGEST_WORD])
{
	size_t length = 0;
	while (at < end && !isalpha((unsigned char)*at))
		at++;
	for (; at < end && isalpha((unsigned char)*at); at++) {
		if (length && isupper((unsigned char)*at) && islower((unsigned char)at[-1]))
			break;
		if (length < LONGEST_WORD - 1)
			word[length++] = (char)tolower((unsigned char)*at);
	}
	word[length] = 0;
	return length ? at : NULL;
}

static bool has_word(const char *start, const char *end, const char *words)
{
	char word[LONGEST_WORD];
	while ((start = take_word(start, end, word)))
		if (text_is_in_list(word, words, ' '))
			return true;
	return false;
}

// Without its classes, template arguments and parameters. A lambda goes by the function that it is in.
static const char *own_name(const char *name, const char **end)
{
	const char *start = name;
	int depth = 0;
	for (const char *at = name; *at; at++) {
		depth += (strchr("<({", *at) != NULL) - (strchr(">)}", *at) != NULL);
		if (!depth && *at == ':' && (isalpha((unsigned char)at[1]) || at[1] == '_') &&
		    !text_starts_with(at + 1, "operator"))
			start = at + 1;
	}
	*end = start + strcspn(start, "<({:");
	return start;
}

bool wait_is_for_room(const struct own_code *code, uint32_t node, uint32_t index)
{
	const struct profile *profile = code->profile;
	const char *object = profile->waits.items[index].name, *end = object + strlen(object);
	// "full" and "empty" alone are used for either side.
	if (has_word(object, end, "room space notfull nonfull") ||
	    (has_word(object, end, "not non") && has_word(object, end, "full")))
		return true;
	for (size_t own = 0; node && own < OWN_CALLERS_SEARCHED; node = profile->nodes.items[node].caller) {
		uint32_t function = profile->nodes.items[node].function;
		const char *name = own_name(profile->functions.items[function].name, &end);
		if (has_word(name, end, "pop take get dequeue recv receive consume consumer"))
			return false;
		if (has_word(name, end, "push put enqueue emplace offer send submit produce producer"))
			return true;
		own += code->ranks[function] == RANK_NATIVE;
	}
	return false;
}
