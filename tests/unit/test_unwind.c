#include "tests/unit/unit.h"
#include "unwind/runtime.h"
#include "unwind/symbols/demangle.h"

static void place(struct space *space, uint64_t start, const char *name, int32_t frame_size)
{
	const size_t size = 16;
	struct code *code = code_from_generated(
	    &(struct generated_code){.size = size,
	                             .name = name,
	                             .rows = &(struct unwind_row){.cfa_offset = frame_size, .return_offset = -WORD},
	                             .row_count = 1});
	space_add(space, &(struct region){start, start + size, start, code});
	code_release(code);
}

TEST(a_reused_address_gets_its_new_rule)
{
	uint64_t words[] = {0x111, 0x222, 0x333, 0x444};
	struct stack_memory memory = {{{0x8000, sizeof words, (const uint8_t *)words}}};
	struct registers registers = {0};
	struct space space = {0};
	struct rule_cache cache = {0};
	struct frame frames[4];
	struct walk walk = {frames, COUNT_OF(frames)};
	register_set(&registers, REGISTER_PC, 0x1004);
	register_set(&registers, REGISTER_SP, 0x8000);

	place(&space, 0x1000, "small", 16);
	walk_stack(&walk, &space, &cache, &registers, &memory);
	assert_int_equal(frames[1].address, 0x222 - 1);
	uint64_t old_place = frames[0].place;
	place(&space, 0x1000, "large", 32);
	walk_stack(&walk, &space, &cache, &registers, &memory);
	assert_int_equal(frames[1].address, 0x444 - 1);
	assert_int_not_equal(frames[0].place, old_place);
	assert_int_equal(walk.end, WALK_NO_RULE);
	space_clear(&space);
	rule_cache_free(&cache);
}

static void expect_name(const char *symbol, const char *expected)
{
	char *name = demangle(symbol);
	assert_string_equal(name, expected);
	free(name);
}

TEST(demangling)
{
	expect_name("_ZN1a1bEi.cold", "a::b(int) [clone .cold]");
	expect_name("memcpy@@GLIBC_2.14", "memcpy");
	expect_name("_Znot", "_Znot");
	expect_name("", "");
}

TEST(a_v8_function_has_one_name_in_every_tier)
{
	static const char *const spellings[] = {
	    "JS:one a.js",   "JS:~one a.js",  "JS:^one a.js",  "JS:+one a.js",   "JS:*one a.js",
	    "JS:o+one a.js", "JS:o*one a.js", "JS:+'one a.js", "JS:o*'one a.js", "JS:one a.js-liftoff"};
	for (size_t i = 0; i < COUNT_OF(spellings); i++) {
		char *name = runtime_parse_name(spellings[i], &(struct generated_code){0});
		assert_string_equal(name, "one a.js");
		free(name);
	}
}

RUN_TESTS(T(a_reused_address_gets_its_new_rule), T(demangling), T(a_v8_function_has_one_name_in_every_tier))
