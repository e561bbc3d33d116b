#include "report/analysis/commands.h"

#include "base/containers/bytes.h"
#include "base/text.h"

#define GAP "..."
enum { MOST_PROCESSES_COMPARED = 64 };

static int by_weight(const void *left, const void *right)
{
	const struct profile_title *a = left, *b = right;
	return a->weight != b->weight ? compare_u64(b->weight, a->weight) : strcmp(a->text, b->text);
}

titles_t titles_of(const struct profile *profile, const struct entry *entry)
{
	titles_t titles = {0};
	uint64_t sum = 0, running = entry->total.by_state[STATE_RUNNING];
	array_each (title, &profile->titles) {
		if (title->process == entry->index) {
			array_push(&titles, *title);
			add_weight(&sum, title->weight);
		}
	}
	// A reader may have scaled the samples down a little.
	if (sum > running + running / 4)
		titles.count = 0;
	array_each (title, &titles)
		title->weight =
		    sum && sum >= running / 2 ? (uint64_t)((double)title->weight / (double)sum * (double)running) : 0;
	array_sort(&titles, by_weight);
	return titles;
}

struct word {
	const char *text;
	int length;
	uint64_t dullness; // 0 once it is left out
};

static bool has_word(const char *command, const struct word *word)
{
	for (const char *at = command; (at = strchr(at, ' '));)
		if (strncmp(++at, word->text, (size_t)word->length) == 0 &&
		    (!at[word->length] || at[word->length] == ' '))
			return true;
	return false;
}

typedef ARRAY(const char *) commands_t;

// What follows an option is likely to be its value.
static uint64_t dullness_of(const struct word *word, const struct word *before, const commands_t *others)
{
	uint64_t sharers = 0;
	array_each (other, others)
		sharers += has_word(*other, word);
	bool is_option = *word->text == '-', is_value = before && *before->text == '-' && before->length <= 3;
	return 2 * sharers > others->count ? 4 : is_option ? 3 : is_value ? 2 : 1;
}

static char *join(const struct word *words, size_t count)
{
	bytes_t text = {0};
	for (const struct word *word = words; word < words + count; word++) {
		if (word->dullness)
			bytes_append(&text, word->text, (size_t)word->length);
		else if (word == words || word[-1].dullness)
			bytes_append(&text, GAP, strlen(GAP));
		else
			continue;
		bytes_byte(&text, ' ');
	}
	text.count -= text.count > 0;
	bytes_byte(&text, 0);
	return (char *)text.items;
}

char *shorten_command(const struct profile *profile, const struct profile_process *process, int columns)
{
	const char *command = process->command ? process->command : "";
	char *program = must_strndup(command, strcspn(command, " "));
	// The kernel cuts a name to 15 bytes.
	if (text_starts_with(text_file_name(program), process->name) && !text_ends_with(program, ":"))
		command += strlen(program) + strspn(command + strlen(program), " ");
	free(program);
	if (strlen(command) <= (size_t)columns)
		return must_strdup(command);
	commands_t others = {0};
	array_each (other, &profile->processes)
		if (other != process && other->command && other->name == process->name &&
		    others.count < MOST_PROCESSES_COMPARED)
			array_push(&others, other->command);
	ARRAY(struct word) words = {0};
	for (const char *at = command; *at; at += strspn(at, " ")) {
		struct word word = {at, (int)strcspn(at, " ")};
		word.dullness = dullness_of(&word, words.count ? &words.items[words.count - 1] : NULL, &others);
		array_push(&words, word);
		at += word.length;
	}
	char *text = must_strdup(command);
	for (size_t left = words.count; left > 1 && strlen(text) > (size_t)columns; left--) {
		struct word *dullest = words.items;
		array_each (word, &words)
			dullest = word->dullness >= dullest->dullness ? word : dullest;
		dullest->dullness = 0;
		free(text);
		text = join(words.items, words.count);
	}
	array_free(&words);
	array_free(&others);
	return text;
}
