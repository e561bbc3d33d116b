// Names the code of .NET that no jitdump lists, by reading its memory. Its diagnostics socket could list
// them too, by a perf map or by an EventPipe rundown, but either can crash it while an assembly is unloaded.
#include "sampler/runtimes/dotnet/precompiled.h"
#include "sampler/runtimes/dotnet/runtime.h"
#include "sampler/target/target.h"
#include "unwind/runtime.h"

#define SEARCH_INTERVAL (20 * MILLISECOND)
#define STUB_NAME "(stub)"
enum { MOST_WATCHED = 1 << 16 };

extern const struct runtime_unwinder dotnet_unwinder;

// Code that the runtime may free. A sample has its name only if it was seen before and after that sample.
struct watched_code {
	uint64_t start, known_since, checked_at;
};

struct dotnet {
	bool is_present;
	uint64_t next_search;
	struct dotnet_runtime runtime;
	struct precompiled precompiled;
	struct map assemblies; // the starts of those in which precompiled code has been met
	struct map watched;    // by the serial of the code
};

static bool has_file(const struct process *process, enum jit_format format)
{
	return process->jit.files[format].is_open || process->jit.files[format].is_ours_to_remove;
}

static bool recognise(struct dotnet *dotnet, struct process *process)
{
	const struct code_range *module = process_find_module(process, "libcoreclr.so");
	dotnet->next_search = clock_now() + SEARCH_INTERVAL;
	if (!module || !image_elf(module->code->image) || module->code->image->is_i386)
		return false;
	dotnet->is_present = true;
	if (!HAS_LINK_REGISTER)
		dotnet->runtime = dotnet_runtime_of(process->pid, module);
	// A file that the user has asked for wins, and would otherwise be looked for only once a walk has failed.
	jit_read_last(process, true);
	if (!dotnet->runtime.layout && !has_file(process, JIT_MAP) && !has_file(process, JIT_DUMP))
		log_note(process->collector->log,
		         ".NET methods lack names: sonde reads only .NET 8 to 10 on x86-64; start it with "
		         "DOTNET_PerfMapEnabled=2, which can crash or deadlock it before 10.0.11");
	return true;
}

static void forget_watched(struct dotnet *dotnet, struct space *space)
{
	map_each (entry, &dotnet->watched) {
		uint64_t start = ((const struct watched_code *)entry->value)->start;
		const struct code_range *range = space_find(space, start);
		if (range && range->code->serial == entry->key)
			space_remove(space, LAYER_GENERATED, start, start + 1);
	}
	map_free_with_values(&dotnet->watched);
}

static void add_code(struct dotnet *dotnet, struct process *process, const struct generated_code *generated,
                     bool can_be_freed)
{
	if (dotnet->watched.count == MOST_WATCHED)
		forget_watched(dotnet, &process->space);
	uint64_t start = generated->start, now = clock_now();
	struct code *code = code_from_generated(generated);
	code->source = (struct code_source){target_read_memory, process->pid, start};
	space_add(&process->space, &(struct code_range){start, start + generated->size, start, code});
	if (can_be_freed)
		map_put_pointer(&dotnet->watched, code->serial, 0,
		                must_memdup(&(struct watched_code){start, now, now}, sizeof(struct watched_code)));
	code_release(code);
}

// The runtime does not record where one stub ends and the next begins, so each instruction is a code of its
// own.
static bool load_stub(struct dotnet *dotnet, struct process *process, const struct observation *seen,
                      const struct frame *frame, bool can_be_freed)
{
	struct unwind_row row;
	if (!dotnet_find_stub_row(&dotnet->runtime, &process->space, &seen->memory, frame->sp, &row))
		return false;
	struct generated_code stub = {frame->address, 1, STUB_NAME, .is_stub = true, .rows = &row, .row_count = 1};
	add_code(dotnet, process, &stub, can_be_freed);
	return true;
}

static bool load_method(struct dotnet *dotnet, struct process *process, const struct dotnet_code *found)
{
	char *name = dotnet_method_name(&dotnet->runtime, found->method);
	if (!name)
		return false;
	struct generated_code method = {found->start, found->size, name, .runtime = &dotnet_unwinder,
	                                .style = found->is_osr ? FRAMES_OF_RUNTIME : FRAMES_UNKNOWN};
	add_code(dotnet, process, &method, found->can_be_freed);
	free(name);
	return true;
}

static bool load_precompiled(struct dotnet *dotnet, struct process *process, uint64_t assembly,
                             uint64_t address)
{
	// A new assembly need not wait for the next search.
	if (!map_get(&dotnet->assemblies, assembly, 0))
		dotnet->precompiled.next_search = 0;
	map_put(&dotnet->assemblies, assembly, 0, true);
	return precompiled_load_code(&dotnet->precompiled, process, address);
}

// A jitdump lists all but some stubs. A perf map also lacks the precompiled methods.
static bool load_code(struct dotnet *dotnet, struct process *process, const struct observation *seen,
                      const struct frame *frame, bool is_innermost)
{
	bool has_dump = has_file(process, JIT_DUMP);
	if (!dotnet->runtime.layout)
		return !has_dump && precompiled_load_code(&dotnet->precompiled, process, frame->address);
	struct dotnet_code found = dotnet_find_code(&dotnet->runtime, frame->address);
	switch (found.kind) {
	case DOTNET_METHOD: return !has_dump && !has_file(process, JIT_MAP) && load_method(dotnet, process, &found);
	case DOTNET_PRECOMPILED: return !has_dump && load_precompiled(dotnet, process, found.start, frame->address);
	case DOTNET_STUB: return is_innermost && load_stub(dotnet, process, seen, frame, found.can_be_freed);
	case DOTNET_UNLISTED:
		return is_innermost && dotnet_is_unlisted_stub(&dotnet->runtime, frame->address) &&
		       load_stub(dotnet, process, seen, frame, false);
	default: return false;
	}
}

static bool is_same_code(struct dotnet *dotnet, const struct code_range *known, uint64_t address)
{
	struct dotnet_code found = dotnet_find_code(&dotnet->runtime, address);
	if (known->code->is_stub)
		return found.kind == DOTNET_STUB;
	if (found.kind != DOTNET_METHOD || found.start != known->start || found.size != known->code->size)
		return false;
	char *name = dotnet_method_name(&dotnet->runtime, found.method);
	bool is_same = name && strcmp(name, known->code->name) == 0;
	free(name);
	return is_same;
}

// Takes the code out of the space if it is gone.
static bool is_still_there(struct dotnet *dotnet, struct space *space, const struct frame *frame)
{
	struct watched_code *watched = map_get_pointer(&dotnet->watched, frame->place >> 32, 0);
	watched->checked_at = clock_now();
	if (is_same_code(dotnet, space_find(space, frame->address), frame->address))
		return true;
	space_remove(space, LAYER_GENERATED, frame->address, frame->address + 1);
	map_remove(&dotnet->watched, frame->place >> 32, 0);
	free(watched);
	return false;
}

static bool review_frames(struct dotnet *dotnet, struct process *process, const struct observation *seen,
                          struct walk *walk)
{
	for (size_t i = 0; i < max_u64(walk->count, walk->count_with_guess); i++) {
		struct frame *frame = &walk->frames[i];
		if (!frame->place && frame->address && load_code(dotnet, process, seen, frame, !i))
			return true;
		const struct watched_code *watched = map_get_pointer(&dotnet->watched, frame->place >> 32, 0);
		if (!watched)
			continue;
		// A blocked thread's sample has no time, and its code cannot have been freed.
		if (watched->checked_at < (seen->time ? seen->time : clock_now()) &&
		    !is_still_there(dotnet, &process->space, frame))
			return true;
		if (seen->time && seen->time < watched->known_since && i < walk->count) {
			*frame = (struct frame){.sp = frame->sp};
			walk->count = i + 1;
			walk->count_with_guess = 0;
			walk->end = WALK_NO_RULE;
		}
	}
	return false;
}

static bool has_unknown_code(const struct walk *walk)
{
	for (size_t i = 0; i < max_u64(walk->count, walk->count_with_guess); i++)
		if (!walk->frames[i].place && walk->frames[i].address)
			return true;
	return false;
}

static bool review_walk(void **state, struct process *process, const struct observation *seen,
                        struct walk *walk)
{
	struct dotnet *dotnet = *state;
	if (process->is_executing || !((dotnet && dotnet->watched.count) || has_unknown_code(walk)))
		return false;
	*state = dotnet = dotnet ? dotnet : must_new(struct dotnet);
	if (!dotnet->is_present)
		return clock_now() >= dotnet->next_search && recognise(dotnet, process);
	return !HAS_LINK_REGISTER && review_frames(dotnet, process, seen, walk);
}

static void release(void *state)
{
	struct dotnet *dotnet = state;
	precompiled_free(&dotnet->precompiled);
	dotnet_forget_modules(&dotnet->runtime);
	map_free(&dotnet->runtime.stub_pages);
	map_free(&dotnet->assemblies);
	map_free_with_values(&dotnet->watched);
	free(dotnet);
}

const struct runtime_reader dotnet_reader = {.release = release, .review_walk = review_walk};
