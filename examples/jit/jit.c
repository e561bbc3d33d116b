// A small JIT that tells sonde of its code.
//
//     cc -O2 jit.c $(pkg-config --cflags --libs sonde) -o jit && sonde record -- ./jit && sonde report --tree
//
// Each line of its language defines a word: a name, a number of rounds, and the steps of a round. A step adds
// to a number, multiplies it, or passes it through an earlier word. The last word is run.
#include <sonde.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "word.h"
#ifdef __aarch64__
#include "emit_aarch64.h"
#else
#include "emit_x86_64.h"
#endif

static const char *const usual_program[] = {
    "mix 1000 *31 +7",
    "heavy 300 mix",
    "light 100 mix native",
    "program 400 heavy light",
};

enum { MOST_WORDS = 64 };
static struct word words[MOST_WORDS];
static size_t word_count;

static uint64_t native(uint64_t number)
{
	SONDE_NOTIFY(SONDE_TO_NATIVE, .method = (uintptr_t)&words[0]);
	number ^= number >> 7;
	SONDE_NOTIFY(SONDE_TO_MANAGED, .method = (uintptr_t)&words[0]);
	return number;
}

static _Noreturn void refuse(const char *problem, const char *text)
{
	fprintf(stderr, "jit: %s: %s\n", problem, text);
	exit(2);
}

// The code keeps no frame pointer. The rows say how to get past it.
static void announce(const struct word *word)
{
	struct sonde_code code = {.size = sizeof code,
	                          .start = word->code,
	                          .length = word->length,
	                          .name = word->name,
	                          .method = (uintptr_t)word,
	                          .rows = word->rows,
	                          .row_count = word->row_count,
	                          .lines = &(struct sonde_line){0, word->line, "program"},
	                          .line_count = 1};
	SONDE_NOTIFY(SONDE_CODE_LOADED, .code = &code);
}

// A profile that starts later has missed all that.
static void announce_all(void *context, const struct sonde_event *event)
{
	(void)context, (void)event;
	for (size_t i = 1; i < word_count; i++)
		announce(&words[i]);
}

static uint8_t *new_page(void)
{
	void *page = mmap(NULL, LONGEST_CODE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (page == MAP_FAILED)
		refuse("no memory", "mmap");
	return page;
}

static void make_runnable(struct word *word)
{
	__builtin___clear_cache((char *)word->code, (char *)word->code + word->length);
	if (mprotect(word->code, LONGEST_CODE, PROT_READ | PROT_EXEC))
		refuse("cannot run code", "mprotect");
	word->entry = (uint64_t(*)(uint64_t))word->code;
}

static void compile_step(struct word *word, const char *step)
{
	size_t callee = 0;
	while (callee < word_count && strcmp(words[callee].name, step) != 0)
		callee++;
	if (word->length > LONGEST_CODE - 128)
		refuse("too many steps", word->name);
	if (callee < word_count)
		emit_call(word, &words[callee]);
	else if (*step == '+' || *step == '*')
		emit_arithmetic(word, *step == '*', (uint16_t)strtoul(step + 1, NULL, 10));
	else
		refuse("unknown step", step);
}

static void compile(const char *line)
{
	char *rest, *text = strdup(line), *name = strtok_r(text, " ", &rest), *rounds = strtok_r(NULL, " ", &rest);
	if (!rounds || word_count == MOST_WORDS || !(uint16_t)strtoul(rounds, NULL, 10))
		refuse("a word needs a name and 1 to 65535 rounds", line);
	struct word *word = &words[word_count];
	*word = (struct word){.code = new_page(), .line = (uint32_t)word_count};
	snprintf(word->name, sizeof word->name, "%s", name);
	emit_entry(word, (uint16_t)strtoul(rounds, NULL, 10));
	size_t loop = word->length;
	for (const char *step; (step = strtok_r(NULL, " ", &rest));)
		compile_step(word, step);
	emit_exit(word, loop);
	make_runnable(word);
	word_count++;
	announce(word);
	free(text);
}

// As a JIT does when it compacts its cache. Calls go through `entry`, so the code works anywhere.
static void move(struct word *word)
{
	uint8_t *old = word->code;
	word->code = memcpy(new_page(), old, word->length);
	make_runnable(word);
	SONDE_NOTIFY(SONDE_CODE_MOVED, .id = (uintptr_t)old, .object = (uintptr_t)word->code);
	munmap(old, LONGEST_CODE);
}

int main(int count, char **lines)
{
	sonde_listen(SONDE_EVENT_BIT(SONDE_PROFILE_STARTED), announce_all, NULL);
	SONDE_NOTIFY(SONDE_RUNTIME_STARTED, .name = "jit");
	words[word_count++] = (struct word){.name = "native", .entry = native};
	for (int i = 0; i < (count > 1 ? count - 1 : (int)(sizeof usual_program / sizeof *usual_program)); i++)
		compile(count > 1 ? lines[i + 1] : usual_program[i]);

	// As in JIT_PROFILE=sample=1000,output=jit.sonde
	const char *options = getenv("JIT_PROFILE");
	if (options && sonde_start(options))
		refuse("cannot profile", sonde_error());

	uint64_t number = words[word_count - 1].entry(1);
	for (size_t i = 1; i < word_count; i++)
		move(&words[i]);
	printf("%llu\n", (unsigned long long)words[word_count - 1].entry(number));

	for (size_t i = 1; i < word_count; i++) {
		SONDE_NOTIFY(SONDE_CODE_FREED, .id = (uintptr_t)words[i].code, .amount = words[i].length);
		munmap(words[i].code, LONGEST_CODE);
	}
	SONDE_NOTIFY(SONDE_RUNTIME_ENDING);
}
