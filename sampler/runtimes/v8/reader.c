// Recognises a Node that writes no perf map for sonde, and has its JavaScript frames named from its memory.
#include "base/text.h"
#include "sampler/runtimes/v8/v8.h"
#include "unwind/symbols/symbols.h"

#define SEARCH_INTERVAL (100 * MILLISECOND)
// V8 makes any file larger than this. Asking a file whether it has V8 loads its symbols.
#define SMALLEST_FILE (20 * MIB)

struct search {
	struct process *process;
	struct v8 *v8;
	struct map asked; // by the serial of a module
	char *refusal;    // why a V8 cannot be read
	uint64_t next_try;
	bool has_met_unknown_code;
};

static const struct symbol *find_interpreter(struct image *image)
{
	array_each (symbol, symbols_of_image(image))
		if (strcmp(symbol->name, "Builtins_InterpreterEntryTrampoline") == 0)
			return symbol;
	return NULL;
}

static bool has_jit_file(const struct process *process)
{
	return process->jit.files[JIT_MAP].is_open || process->jit.files[JIT_DUMP].is_open;
}

static void ask_module(const struct code_range *range, void *context)
{
	struct search *search = context;
	struct image *image = range->code->image;
	if (search->v8 || image->identity.size < SMALLEST_FILE || map_get(&search->asked, range->code->serial, 0) ||
	    !(search->has_met_unknown_code || strstr(text_file_name(image->path), "node")))
		return;
	map_put(&search->asked, range->code->serial, 0, 1);
	struct v8 v8 = {search->process};
	enum v8_match match = image_elf(image) && !image->is_i386 ? v8_layout_read(&v8.layout, image) : NOT_V8;
	const struct symbol *interpreter = match == V8_KNOWN && !HAS_LINK_REGISTER ? find_interpreter(image) : NULL;
	if (interpreter) {
		v8.interpreter_place = place_in(range, interpreter->start + range->bias);
		v8.interpreter_size = interpreter->size;
		search->v8 = must_memdup(&v8, sizeof v8);
	} else if (match != NOT_V8 && !search->refusal) {
		search->refusal =
		    must_format("JavaScript functions have no names: this build of V8 %ld.%ld is %s; start Node with "
		                "--perf-basic-prof --interpreted-frames-native-stack",
		                v8.layout.major, v8.layout.minor,
		                match == V8_KNOWN && !HAS_LINK_REGISTER ? "stripped" : "not known");
	}
}

static bool ends_in_unknown_code(const struct walk *walk)
{
	return walk->count && !walk->frames[walk->count - 1].place;
}

static void find(struct search *search, struct process *process)
{
	search->process = process;
	if (!search->v8)
		space_each_module(&process->space, ask_module, search);
	search->next_try = clock_now() + SEARCH_INTERVAL;
}

// This has no names for threads. But it is asked as sonde attaches, when loading symbols delays no sample yet.
static bool name_thread(void **state, struct thread *thread)
{
	if (!*state && scope_attaches(&thread->process->collector->setup.scope))
		find(*state = must_new(struct search), thread->process);
	return false;
}

static bool review_walk(void **state, struct process *process, const struct observation *seen,
                        struct walk *walk)
{
	struct search *search = *state = *state ? *state : must_new(struct search);
	if (process->is_executing || process->jit.files[JIT_MAP].is_ours_to_remove)
		return false;
	bool is_news = !search->has_met_unknown_code && ends_in_unknown_code(walk);
	search->has_met_unknown_code |= is_news;
	// A Node that has just started may yet get an agent, and then needs none of this.
	bool is_young =
	    !process->is_adopted && (seen->time ? seen->time : clock_now()) < process->began + SEARCH_INTERVAL;
	if (is_news || (!is_young && clock_now() >= search->next_try))
		find(search, process);
	if (!search->v8 && !search->refusal)
		return false;
	// A file that the user has asked for tells more, and V8 creates it before it generates any code.
	if (is_news && !has_jit_file(process)) {
		jit_read_last(process, true);
		if (has_jit_file(process))
			return true;
	}
	if (!search->v8) {
		if (ends_in_unknown_code(walk) && !has_jit_file(process))
			log_note(process->collector->log, search->refusal);
		return false;
	}
	search->v8->finds_code = !has_jit_file(process);
	return v8_review_walk(search->v8, seen, walk);
}

static void release(void *state)
{
	struct search *search = state;
	if (search->v8)
		v8_forget(search->v8);
	free(search->v8);
	free(search->refusal);
	map_free(&search->asked);
	free(search);
}

const struct runtime_reader v8_reader = {
    .release = release, .review_walk = review_walk, .name_thread = name_thread};
