// Recognises a .NET that sonde has attached to, and has its methods named.
#include "sampler/runtimes/dotnet/perf_map.h"
#include "sampler/runtimes/dotnet/precompiled.h"
#include "sampler/target/target.h"

#define SEARCH_INTERVAL (20 * MILLISECOND)

struct dotnet {
	bool is_present;
	uint64_t next_search;
	struct perf_map map;
	struct precompiled precompiled;
};

// Only a process that the user has named is asked anything.
static bool may_ask(const struct process *process)
{
	const struct collector_setup *setup = &process->collector->setup;
	bool is_named = process->fallback && !target_is_core(process->pid);
	array_each (pid, &setup->scope.pids)
		is_named |= *pid == process->pid;
	return is_named && !setup->leaves_runtimes;
}

// The address of the first frame that is in no known code, or 0.
static uint64_t unknown_address(const struct walk *walk)
{
	for (size_t i = 0; i < max_u64(walk->count, walk->count_with_guess); i++)
		if (!walk->frames[i].place && walk->frames[i].address)
			return walk->frames[i].address;
	return 0;
}

// The map lacks the stubs from before it was on. They only jump on, and leave the stack as it is.
static bool load_stub(struct process *process, uint64_t address)
{
	enum { LONGEST_STUB = 32 };
	static const struct unwind_row at_entry = {.cfa_offset = WORD, .return_offset = -WORD};
	uint8_t bytes[LONGEST_STUB];
	// A method is listed before it first runs.
	jit_read(process);
	if (space_find(&process->space, address))
		return true;
	struct frame_shape shape =
	    shape_from_code_ahead(bytes, target_read_memory(process->pid, address, bytes, sizeof bytes), 0);
	if (shape.sp_to_cfa != WORD)
		return false;
	struct code *code = code_from_generated(
	    &(struct generated_code){address, 1, "stub", true, .rows = &at_entry, .row_count = 1});
	space_add(&process->space, &(struct code_range){address, address + 1, address, code});
	code_release(code);
	return true;
}

static bool review_walk(void **state, struct process *process, UNUSED const struct observation *seen,
                        struct walk *walk)
{
	uint64_t address = process->channel || process->is_executing ? 0 : unknown_address(walk);
	if (!address)
		return false;
	struct dotnet *dotnet = *state = *state ? *state : must_new(struct dotnet);
	if (dotnet->map.stage < MAP_ON && clock_now() >= dotnet->next_search) {
		const struct code_range *runtime = process_find_module(process, "libcoreclr.so");
		dotnet->map.precompiled = &dotnet->precompiled;
		dotnet->next_search = clock_now() + SEARCH_INTERVAL;
		dotnet->is_present = runtime && image_elf(runtime->code->image) && !runtime->code->image->is_i386;
		if (dotnet->is_present && may_ask(process) && perf_map_advance(&dotnet->map, process, runtime))
			return true;
	}
	if (!dotnet->is_present || HAS_LINK_REGISTER || process->jit.files[JIT_DUMP].is_open)
		return false;
	return precompiled_load_code(&dotnet->precompiled, process, address) ||
	       (dotnet->map.stage == MAP_ON && address == walk->frames[0].address && load_stub(process, address));
}

static void release(void *state)
{
	struct dotnet *dotnet = state;
	perf_map_end(&dotnet->map);
	precompiled_free(&dotnet->precompiled);
	free(dotnet);
}

const struct runtime_reader dotnet_reader = {.release = release, .review_walk = review_walk};
