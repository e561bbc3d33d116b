// The unwinder on made-up registers, stack and generated code, among the real modules of this process.
#include <stdio.h>

#include "base/containers/cursor.h"
#include "tests/fuzz/fuzz.h"
#include "tests/own_space.h"
#include "unwind/i386/walk.h"
#include "unwind/runtime.h"

enum { STACK = 0x70000000, GENERATED = 0x10000, MOST_WORDS = 256, MOST_FRAMES = 300 };

// Random words hardly ever point at anything, so most are steered into code or into the stack.
static uint64_t take_word(struct cursor *input)
{
	uint8_t kind = cursor_byte(input);
	switch (kind % 6) {
	case 0: return (uintptr_t)printf - 0x30000 + cursor_fixed(input, 3) % 0x150000;
	case 1: return (uintptr_t)walk_stack + cursor_fixed(input, 2) - 0x8000;
	case 2: return GENERATED + cursor_byte(input);
	case 3: return STACK + (uint64_t)cursor_byte(input) * WORD;
	case 4: return getauxval(AT_SYSINFO_EHDR) + cursor_fixed(input, 2) % 0x2000;
	default: return cursor_fixed(input, 8);
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static struct space space;
	static struct rule_cache cache;
	if (!space.trees[LAYER_MODULES])
		load_own_space(&space);
	struct cursor input = cursor_over(data, size), bytes = cursor_take(&input, cursor_byte(&input));
	if (!bytes.left)
		return 0;
	uint8_t kind = cursor_byte(&input);
	struct generated_code generated = {GENERATED,   bytes.left, NULL, false, kind % FRAME_STYLE_COUNT,
	                                   kind & WORD, bytes.at};
	if (generated.style == FRAMES_OF_RUNTIME)
		free(runtime_parse_name(kind & 16 ? "JS:+maglev" : "A::B()[OSR]", &generated));
	generated.name = "generated";
	struct code *code = code_from_generated(&generated);
	space_add(&space, &(struct code_range){GENERATED, GENERATED + bytes.left, GENERATED, code});
	code_release(code);
	shape_from_whole_function(bytes.at, bytes.left);
	shape_from_code_ahead(bytes.at, bytes.left, 0);

	struct registers registers = {.known = (uint32_t)cursor_fixed(&input, 2)};
	register_set(&registers, REGISTER_PC, take_word(&input));
	for (int i = 0; i < REGISTER_PC; i++)
		registers.value[i] = take_word(&input);
	register_set(&registers, REGISTER_SP, cursor_byte(&input) ? STACK : registers.value[REGISTER_SP]);
	size_t count = 0;
	uint64_t words[MOST_WORDS];
	while (input.left && count < MOST_WORDS)
		words[count++] = take_word(&input);
	void *stack = must_memdup(words, count * WORD);

	struct frame frames[MOST_FRAMES];
	struct walk walk = {frames, MOST_FRAMES};
	if (RUNS_I386)
		i386_walk_stack(&walk, &space, &registers, &(struct stack_memory){{{STACK, count * WORD, stack}}});
	walk_stack(&walk, &space, &cache, &registers, &(struct stack_memory){{{STACK, count * WORD, stack}}});
	if (!walk.count || walk.count > MOST_FRAMES)
		abort();
	const struct code_range *range = space_find(&space, frames[walk.count - 1].address);
	if (range)
		free(code_name(range->code, frames[walk.count - 1].address - range->bias).text);
	free(stack);
	return 0;
}
