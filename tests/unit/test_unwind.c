#include <fcntl.h>
#include <link.h>

#include "base/random.h"
#include "tests/unit/unit.h"
#include "unwind/cfi/cfi.h"
#include "unwind/cfi/eh_frame.h"
#include "unwind/runtime.h"
#include "unwind/symbols/demangle.h"
#include "unwind/symbols/symbol_order.h"

static void place(struct space *space, uint64_t start, const char *name, int32_t frame_size)
{
	const size_t size = 16;
	struct code *code = code_from_generated(
	    &(struct generated_code){.size = size,
	                             .name = name,
	                             .rows = &(struct unwind_row){.cfa_offset = frame_size, .return_offset = -WORD},
	                             .row_count = 1});
	space_add(space, &(struct code_range){start, start + size, start, code});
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

static void place_styled(struct space *space, uint64_t start, size_t size, enum frame_style style)
{
	struct code *code = code_from_generated(&(struct generated_code){.size = size, .name = "", .style = style});
	space_add(space, &(struct code_range){start, start + size, start, code});
	code_release(code);
}

TEST(every_frame_keeps_its_stack_pointer)
{
	enum { STACK = 0x8000, SMALL = 0x1000, LARGE = 0x2000, INTERPRETER = 0x3000, METHOD = 0x4000 };
	// The frames of SMALL and LARGE, and then the interpreter's with its method, its caller's SP and its
	// record.
	uint64_t words[] = {0, LARGE + 4, 0, 0, 0, INTERPRETER + 4, 0, METHOD, 0, STACK + 96, 0, 0x5004};
	struct stack_memory memory = {{{STACK, sizeof words, (const uint8_t *)words}}};
	struct registers registers = {0};
	struct space space = {0};
	struct rule_cache cache = {0};
	struct frame frames[8];
	struct walk walk = {frames, COUNT_OF(frames)};
	register_set(&registers, REGISTER_PC, SMALL + 4);
	register_set(&registers, REGISTER_SP, STACK);
	register_set(&registers, REGISTER_FP, STACK + 80);
	place(&space, SMALL, "small", 16);
	place(&space, LARGE, "large", 32);
	place_styled(&space, INTERPRETER, 16, FRAMES_OF_HOTSPOT_INTERPRETER);
	place_styled(&space, METHOD, 1, FRAMES_FP_AT_CALLS);

	walk_stack(&walk, &space, &cache, &registers, &memory);
	assert_int_equal(walk.count, 4);
	assert_int_equal(frames[0].sp, STACK);
	assert_int_equal(frames[1].sp, STACK + 16);
	assert_int_equal(frames[2].sp, STACK + 48);
	assert_int_equal(frames[2].address, METHOD);
	assert_int_equal(frames[3].sp, STACK + 96);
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

TEST(each_runtime_knows_its_own_names)
{
	static const struct {
		const char *spelt, *name;
		bool is_stub;
		enum rule_kind rule;
	} cases[] = {
	    {"void [app] A::B()[OptimizedTier1]", "void [app] A::B()", false, RULE_FROM_FP},
	    {"void [app] A`1+C[D`1[E[]]]::B(int32[])[QuickJitted]", "void [app] A`1+C::B(int32[])", false,
	     RULE_FROM_FP},
	    {"void [app] A[,]::Set(int32)[Optimized]", "void [app] A[,]::Set(int32)", false, RULE_FROM_FP},
	    {"int32[] [an app] dynamicClass::f(1)(C /* MT: 0x1 */)[Optimized]", "[an app] dynamicClass::f(1)",
	     false, RULE_FROM_FP},
	    {"void [app] A::B()[OptimizedTier1OSR]", "void [app] A::B()", false, RULE_RUNTIME},
	    {"stub<1> Precode", "stub<1> Precode", true, RULE_FROM_FP},
	    {"(null)", "(null)", true, RULE_FROM_FP},
	    {"Interpreter", "Interpreter", false, RULE_FROM_FP},
	    {"py::main:a.py", "py::main:a.py", false, RULE_FROM_FP},
	};
	for (size_t i = 0; i < COUNT_OF(cases); i++) {
		struct generated_code generated = {.size = 16};
		char *name = runtime_parse_name(cases[i].spelt, &generated);
		struct code *code = code_from_generated(&generated);
		assert_string_equal(code->name, cases[i].name);
		assert_int_equal(code->is_stub, cases[i].is_stub);
		assert_int_equal(code_rule(code, 8, true).kind, cases[i].rule);
		code_release(code);
		free(name);
	}
}

struct row_counts {
	size_t found, unusual;
};

static void compare_rows(struct image *image, const GElf_Phdr *segment, struct row_counts *counts)
{
	const uint64_t step = segment->p_filesz / 20000 | 1;
	for (uint64_t at = segment->p_vaddr; at < segment->p_vaddr + segment->p_filesz; at += step) {
		struct rule own = cfi_rule(image, at, false), wanted = cfi_rule_by_libdw(image, at);
		assert_int_equal(own.kind, wanted.kind);
		assert_int_equal(own.cfa_offset, wanted.cfa_offset);
		assert_int_equal(own.fp_offset, wanted.fp_offset);
		assert_int_equal(own.return_offset, wanted.return_offset);
		enum eh_answer answer = eh_frame_row(image, at, &(struct plain_row){0});
		counts->found += answer == EH_FOUND;
		counts->unusual += answer == EH_UNUSUAL;
	}
}

static int compare_module(struct dl_phdr_info *module, UNUSED size_t size, void *counts)
{
	const char *path = *module->dlpi_name ? module->dlpi_name : "/proc/self/exe";
	struct stat status;
	if (stat(path, &status))
		return 0;
	struct file_identity identity = file_identity_of(&status);
	struct image *image = image_from_file(path, open(path, O_RDONLY | O_CLOEXEC), &identity);
	assert_non_null(image_elf(image));
	array_each (segment, &image->segments)
		if (segment->p_type == PT_LOAD && (segment->p_flags & PF_X))
			compare_rows(image, segment, counts);
	image_free(image);
	return 0;
}

TEST(rows_read_in_place_are_those_of_libdw)
{
	struct row_counts counts = {0};
	dl_iterate_phdr(compare_module, &counts);
	assert_true(counts.found > 10000 && counts.unusual < counts.found / 4);
}

TEST(symbols_are_sorted_by_address_and_then_rank)
{
	static struct symbol symbols[5000];
	uint64_t seed = 1, sum = 0;
	// The shifts give addresses of every size, and long runs of aliases at the smallest.
	for (size_t i = 0; i < COUNT_OF(symbols); i++) {
		uint64_t start = random_next(&seed) >> i % 64;
		symbols[i] = (struct symbol){start, .name = "f", .rank = (uint8_t)random_next(&seed)};
		sum += start ^ symbols[i].rank;
	}
	symbols_sort(symbols, COUNT_OF(symbols));
	for (const struct symbol *symbol = symbols; symbol < symbols + COUNT_OF(symbols); symbol++) {
		assert_true(symbol == symbols || symbol[-1].start < symbol->start ||
		            (symbol[-1].start == symbol->start && symbol[-1].rank >= symbol->rank));
		sum -= symbol->start ^ symbol->rank;
	}
	assert_int_equal(sum, 0);
}

RUN_TESTS(T(rows_read_in_place_are_those_of_libdw), T(symbols_are_sorted_by_address_and_then_rank),
          T(a_reused_address_gets_its_new_rule), T(every_frame_keeps_its_stack_pointer), T(demangling),
          T(a_v8_function_has_one_name_in_every_tier), T(each_runtime_knows_its_own_names))
