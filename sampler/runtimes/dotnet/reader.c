// Names the precompiled methods of a .NET that has no agent. Its diagnostics socket could turn on a perf map
// for the others, but that request can crash or hang the process.
#include "sampler/runtimes/dotnet/precompiled.h"

#define SEARCH_INTERVAL (20 * MILLISECOND)

struct dotnet {
	bool is_present;
	uint64_t next_search;
	struct precompiled precompiled;
};

// The address of the first frame that is in no known code, or 0.
static uint64_t unknown_address(const struct walk *walk)
{
	for (size_t i = 0; i < max_u64(walk->count, walk->count_with_guess); i++)
		if (!walk->frames[i].place && walk->frames[i].address)
			return walk->frames[i].address;
	return 0;
}

static bool review_walk(void **state, struct process *process, UNUSED const struct observation *seen,
                        struct walk *walk)
{
	uint64_t address = process->channel || process->is_executing ? 0 : unknown_address(walk);
	if (!address)
		return false;
	struct dotnet *dotnet = *state = *state ? *state : must_new(struct dotnet);
	if (!dotnet->is_present && clock_now() >= dotnet->next_search) {
		const struct code_range *runtime = process_find_module(process, "libcoreclr.so");
		dotnet->next_search = clock_now() + SEARCH_INTERVAL;
		dotnet->is_present = runtime && image_elf(runtime->code->image) && !runtime->code->image->is_i386;
	}
	return dotnet->is_present && !HAS_LINK_REGISTER && !process->jit.files[JIT_DUMP].is_open &&
	       precompiled_load_code(&dotnet->precompiled, process, address);
}

static void release(void *state)
{
	struct dotnet *dotnet = state;
	precompiled_free(&dotnet->precompiled);
	free(dotnet);
}

const struct runtime_reader dotnet_reader = {.release = release, .review_walk = review_walk};
