// Finds the code at an address as the runtime's own stack walker does, but without its locks:
//
//   range map -> section -> code heap -> nibble map -> start of the code -> header -> functions, MethodDesc
//
// Any of these may be freed while it is read, so a result has to agree with the address.
#include "base/containers/cursor.h"
#include "sampler/runtimes/dotnet/runtime.h"

enum { LARGEST_METHOD = 1 << 20, MOST_FRAGMENTS = 64, MOST_FUNCTIONS = 4096 };

// A RangeSection.
struct section {
	uint64_t start, end;
	uint32_t flags;
	uint64_t heap;
};

enum { IS_COLLECTIBLE = 1, IS_CODE_HEAP = 2, HAS_ONLY_STUBS = 4 };

// The low bit of a link says that its target is collectible.
static uint64_t link_at(const struct dotnet_runtime *runtime, uint64_t address)
{
	return dotnet_number(runtime, address, WORD) & ~UINT64_C(1);
}

static struct section read_section(const struct dotnet_runtime *runtime, uint64_t address)
{
	enum { END = 8, FLAGS = 16, HEAP = 40 };
	return (struct section){dotnet_number(runtime, address, WORD), dotnet_number(runtime, address + END, WORD),
	                        (uint32_t)dotnet_number(runtime, address + FLAGS, sizeof(uint32_t)),
	                        dotnet_number(runtime, address + HEAP, WORD)};
}

// Five levels of tables, each indexed by 8 bits of the address, lead to a list of fragments of sections.
static bool find_section(const struct dotnet_runtime *runtime, uint64_t address, struct section *section)
{
	enum { FIRST_SHIFT = 49, LAST_SHIFT = 17, BITS = 8, FRAGMENT_SECTION = 24 };
	uint64_t at = runtime->range_map;
	for (int shift = FIRST_SHIFT; at && shift >= LAST_SHIFT; shift -= BITS)
		at = link_at(runtime, at + (address >> shift & UINT8_MAX) * WORD);
	for (int i = 0; at && i < MOST_FRAGMENTS; i++, at = link_at(runtime, at)) {
		*section = read_section(runtime, dotnet_number(runtime, at + FRAGMENT_SECTION, WORD));
		if (address >= section->start && address < section->end)
			return true;
	}
	return false;
}

// The map has a nibble for each 32 bytes of the heap, the highest of a 32-bit unit first. A nibble of 1 to 8
// says at which multiple of 4 some code starts. From .NET 10 on, a unit that one method covers has that
// method's offset instead, with 9 to 12 in place of its last nibble.
static uint64_t find_start(const struct dotnet_runtime *runtime, uint64_t heap, uint64_t address)
{
	enum { HEAP_END = 24, HEAP_BASE = 32, HEAP_MAP = 40 };
	enum { ALIGNMENT = 4, BUCKET = 32, NIBBLES = 8, COVERED = BUCKET * NIBBLES, FIRST_OF_OFFSET = 9 };
	uint64_t base = dotnet_number(runtime, heap + HEAP_BASE, WORD), offset = address - base,
	         map = dotnet_number(runtime, heap + HEAP_MAP, WORD);
	if (address < base || address >= dotnet_number(runtime, heap + HEAP_END, WORD))
		return 0;
	for (uint64_t unit = offset / COVERED + 1; unit-- && offset / COVERED - unit <= LARGEST_METHOD / COVERED;) {
		uint64_t nibbles = dotnet_number(runtime, map + unit * sizeof(uint32_t), sizeof(uint32_t));
		if ((nibbles & 15) >= FIRST_OF_OFFSET)
			return base + (nibbles & ~UINT64_C(15)) + ((nibbles & 15) - FIRST_OF_OFFSET) * ALIGNMENT;
		for (uint64_t bucket = NIBBLES - 1; nibbles; bucket--, nibbles >>= 4) {
			uint64_t start = unit * COVERED + bucket * BUCKET + ((nibbles & 15) - 1) * ALIGNMENT;
			if ((nibbles & 15) && start <= offset)
				return base + start;
		}
	}
	return 0;
}

// Unwind info is in the format of Windows, with the prologue's first step last. An OSR method inherits a frame,
// so its info has RBP pushed before its first instruction.
static bool inherits_frame(const struct dotnet_runtime *runtime, uint64_t info)
{
	enum { STEP_COUNT = 2, STEPS = 4, STEP_SIZE = 2, PUSH_RBP_AT_0 = 0x5000 };
	uint64_t count = dotnet_number(runtime, info + STEP_COUNT, 1);
	return count && dotnet_number(runtime, info + STEPS + (count - 1) * STEP_SIZE, STEP_SIZE) == PUSH_RBP_AT_0;
}

// A function's offsets count from a base in its section. The first function is the method's body.
static void find_function(const struct dotnet_runtime *runtime, const struct section *section, uint64_t start,
                          uint64_t header, uint64_t address, struct dotnet_code *code)
{
	enum { METHOD = 24, FUNCTION_COUNT = 32, FUNCTIONS = 36, FIELD = 4, FUNCTION_SIZE = 3 * FIELD };
	uint64_t count = min_u64(dotnet_number(runtime, header + FUNCTION_COUNT, FIELD), MOST_FUNCTIONS),
	         base = start - dotnet_number(runtime, header + FUNCTIONS, FIELD);
	if (base < section->start || base > start)
		return;
	bytes_t bytes = dotnet_bytes(runtime, header + FUNCTIONS, count * FUNCTION_SIZE);
	for (struct cursor functions = cursor_over(bytes.items, bytes.count); functions.left >= FUNCTION_SIZE;) {
		uint64_t begin = base + cursor_fixed(&functions, FIELD), end = base + cursor_fixed(&functions, FIELD),
		         info = base + cursor_fixed(&functions, FIELD);
		if (address < begin || address >= end || begin < start || end > section->end ||
		    end - begin > LARGEST_METHOD)
			continue;
		code->kind = DOTNET_METHOD;
		code->start = begin;
		code->size = end - begin;
		code->method = dotnet_number(runtime, header + METHOD, WORD);
		code->is_osr = begin == start && inherits_frame(runtime, info);
		code->can_be_freed |= dotnet_is_dynamic(runtime, code->method);
		break;
	}
	array_free(&bytes);
}

struct dotnet_code dotnet_find_code(struct dotnet_runtime *runtime, uint64_t address)
{
	enum { LAST_KIND_OF_STUB = 15 };
	struct section section;
	if (!runtime->range_map)
		runtime->range_map = dotnet_number(runtime, runtime->globals, WORD);
	if (!find_section(runtime, address, &section))
		return (struct dotnet_code){DOTNET_UNLISTED};
	struct dotnet_code code = {.can_be_freed = section.flags & IS_COLLECTIBLE};
	if (!(section.flags & IS_CODE_HEAP)) {
		code.kind = section.flags & HAS_ONLY_STUBS ? DOTNET_STUB : DOTNET_PRECOMPILED;
		code.start = section.start;
		return code;
	}
	// In front of a method is the address of its header, and in front of a block of stubs their kind.
	uint64_t start = find_start(runtime, section.heap, address),
	         header = start ? dotnet_number(runtime, start - WORD, WORD) : 0;
	if (header > LAST_KIND_OF_STUB)
		find_function(runtime, &section, start, header, address, &code);
	else if (header)
		code.kind = DOTNET_STUB;
	return code;
}
