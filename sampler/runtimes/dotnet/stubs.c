// Stubs have no unwind information, and some are in none of the runtime's lists.
#include "base/system/clock.h"
#include "base/text.h"
#include "sampler/runtimes/dotnet/runtime.h"
#include "sampler/target/target.h"

// Reading a runtime's thousands of mappings holds up its own mmap calls.
#define SEARCH_INTERVAL (100 * MILLISECOND)
enum { PAGE_BITS = 12, MOST_PUSHED_WORDS = 3 };

struct search {
	struct dotnet_runtime *runtime;
	uint64_t address;
};

// The runtime keeps all that it generates in this file, which tells that from the code of any other JIT.
static void note_mapping(const struct mapping *mapping, void *context)
{
	const struct search *search = context;
	if (search->address < mapping->start || search->address >= mapping->end || mapping->access[2] != 'x' ||
	    !text_starts_with(mapping->path, "/memfd:doublemapper"))
		return;
	map_put(&search->runtime->stub_pages, search->address >> PAGE_BITS, 0, true);
}

bool dotnet_is_unlisted_stub(struct dotnet_runtime *runtime, uint64_t address)
{
	if (map_get(&runtime->stub_pages, address >> PAGE_BITS, 0))
		return true;
	if (clock_now() < runtime->next_search_for_stubs)
		return false;
	target_each_mapping(runtime->pid, note_mapping, &(struct search){runtime, address});
	bool is_stub = map_get(&runtime->stub_pages, address >> PAGE_BITS, 0);
	runtime->next_search_for_stubs = is_stub ? 0 : clock_now() + SEARCH_INTERVAL;
	return is_stub;
}

static bool follows_call(struct dotnet_runtime *runtime, const struct space *space, uint64_t address)
{
	uint8_t code[LONGEST_CALL];
	int64_t displacement;
	if (target_read_memory(runtime->pid, address - sizeof code, code, sizeof code) != sizeof code ||
	    call_ending_at(code, sizeof code, &displacement) == CALL_NONE)
		return false;
	struct dotnet_code caller = dotnet_find_code(runtime, address - 1);
	return caller.kind == DOTNET_METHOD || caller.kind == DOTNET_PRECOMPILED || space_find(space, address - 1);
}

// A stub calls nothing, but may have pushed a few words on top of its return address.
bool dotnet_find_stub_row(struct dotnet_runtime *runtime, const struct space *space,
                          const struct stack_memory *memory, uint64_t sp, struct unwind_row *row)
{
	uint64_t word;
	for (int pushed = 0; pushed <= MOST_PUSHED_WORDS * WORD; pushed += WORD) {
		if (stack_read(memory, sp + (uint64_t)pushed, &word) && follows_call(runtime, space, word)) {
			*row = (struct unwind_row){.cfa_offset = pushed + WORD, .return_offset = -WORD};
			return true;
		}
	}
	return false;
}
