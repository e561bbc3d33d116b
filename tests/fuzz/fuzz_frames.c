// The capture of script frames, which the signal handler runs too, on made-up memory. The handler's build of it
// has no sanitizer, so it is compiled again here.
#include <stdlib.h>

#include "base/alloc.h"
#include "base/containers/cursor.h"
#include "sampler/protocol/script_capture.c" // NOLINT(bugprone-suspicious-include)
#include "tests/fuzz/fuzz.h"

enum { BASE = 0x10000, WORDS = 128, WORD_SIZE = sizeof(uint64_t), MOST_THREADS = 8 };

// It is all of memory, and its words lie at its end, so that a read past them fails.
static uint64_t page[SCRIPT_PAGE / WORD_SIZE];

static const uint8_t *read_page(UNUSED struct script_memory *memory, uint64_t address)
{
	return address == BASE ? (const uint8_t *)page : NULL;
}

static bool load_together(struct script_memory *memory, struct captured_frame *frames, size_t count)
{
	if (count > MOST_GATHERED)
		abort();
	for (size_t i = 0; i < count; i++) {
		uint64_t *last = &frames[i].words[SCRIPT_WORDS - 1];
		if (!script_read_word(memory, *last, last))
			return false;
	}
	return true;
}

// Random words hardly ever point at anything, so most are steered into the page.
static uint64_t take_word(struct cursor *input)
{
	uint8_t kind = cursor_byte(input);
	if (kind < WORDS)
		return BASE + SCRIPT_PAGE - (uint64_t)(WORDS - kind) * WORD_SIZE;
	return kind == UINT8_MAX ? cursor_fixed(input, WORD_SIZE) : (uint64_t)(kind - WORDS);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct cursor input = cursor_over(data, size);
	uint8_t shape = cursor_byte(&input);
	size_t room = cursor_byte(&input) + (size_t)1;
	struct script_recipe recipe = {take_word(&input),
	                               {1, {0}},
	                               .next_thread = 8,
	                               .thread_handle = 16,
	                               .to_top_frame = {shape % 3, {24, 8}},
	                               .previous = 16,
	                               .words = {0, 8, -8},
	                               .handle_holder = shape & 8,
	                               .array = {shape & 24, 32, 0, 8, 16, 24, 32}};
	struct script_memory memory = {read_page, .load_last_words = shape & 32 ? load_together : NULL};
	for (size_t i = COUNT_OF(page) - WORDS; i < COUNT_OF(page); i++)
		page[i] = take_word(&input);
	struct captured_frame *frames = must_calloc(room, sizeof *frames);
	uint64_t first = script_follow(&memory, recipe.root, &recipe.to_first_thread), thread = first;
	for (int i = 0; i < MOST_THREADS && thread;
	     i++, thread = script_next_thread(&recipe, &memory, thread, first)) {
		size_t count = room;
		script_thread_handle(&recipe, &memory, thread);
		script_capture(&recipe, &memory, thread, frames, &count);
		if (count > room)
			abort();
	}
	free(frames);
	return 0;
}
