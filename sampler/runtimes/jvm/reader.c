// Recognises HotSpot in a process, and passes the pipeline's questions on.
#include "sampler/runtimes/jvm/code/blobs.h"
#include "sampler/runtimes/jvm/source_roots.h"
#include "sampler/runtimes/jvm/waits/waits.h"

#define FIRST_PAUSE (10 * MILLISECOND)
#define LONGEST_PAUSE SECOND

extern const struct runtime_reader jvm_reader;

// A launcher loads the JVM some time after it starts, and any other program may do so later.
struct search {
	struct jvm *jvm;
	uint64_t next_try, pause;
	struct source_roots roots;
};

static struct jvm *start(struct process *process, const struct code_range *library)
{
	struct jvm *jvm = must_new(struct jvm);
	jvm->process = process;
	// Until it has a heap and its first stubs, it may still change its flags.
	if (!jvm_layout_read(&jvm->layout, process->pid, library) || !jvm_static(jvm, jvm->layout.heap, WORD) ||
	    !jvm_static(jvm, jvm->layout.call_stub_return, WORD)) {
		free(jvm);
		return NULL;
	}
	jvm->code_start = library->start;
	jvm->code_size = library->end - library->start;
	// JDK 8 gives HotSpot's own number, which is 25.
	bool is_jdk_8 = jvm->layout.only_code_heap != ABSENT;
	jvm->version = is_jdk_8 ? 8 : (unsigned)jvm_static(jvm, jvm->layout.major_version, sizeof(int32_t));
	jvm_objects_start(jvm);
	jvm_code_cache_start(jvm);
	jvm_unloading_start(jvm);
	jvm_safepoints_start(jvm, library);
	return jvm;
}

static struct jvm *find(void **state, struct process *process)
{
	struct search *search = *state = *state ? *state : must_new(struct search);
	if (process->is_executing)
		return NULL;
	if (search->jvm || clock_now() < search->next_try)
		return search->jvm;
	const struct code_range *library = process_find_module(process, "libjvm.so");
	search->jvm = library ? start(process, library) : NULL;
	// Reading the tables takes some milliseconds, and another JVM than HotSpot has none.
	search->pause = library ? min_u64(max_u64(2 * search->pause, FIRST_PAUSE), LONGEST_PAUSE) : FIRST_PAUSE;
	search->next_try = clock_now() + search->pause;
	return search->jvm;
}

struct jvm *jvm_of(const struct process *process)
{
	size_t index = 0;
	while (process->collector->runtime_readers[index] != &jvm_reader)
		index++;
	return ((struct search *)process->of_runtime[index])->jvm;
}

static bool has_java_frames(const struct jvm *jvm, const struct walk *walk)
{
	for (size_t i = 0; i < walk->count; i++)
		if (jvm_is_in_code_cache(jvm, walk->frames[i].address))
			return true;
	return false;
}

static bool explain_wait(void **state, const struct blocked_thread *blocked, struct wait_cause *cause)
{
	struct jvm *jvm = find(state, blocked->thread->process);
	struct jvm_record thread;
	if (!jvm)
		return false;
	if (jvm_explain_safepoint(jvm, blocked, cause))
		return true;
	// HotSpot parks a thread on a condition variable. A wait for a mutex on the way there is that mutex's.
	bool is_in_java = has_java_frames(jvm, blocked->walk);
	if (cause->find_holder || (!is_in_java && blocked->walk->end == WALK_WHOLE) ||
	    !jvm_find_thread(jvm, blocked->thread, is_in_java, &thread))
		return false;
	// A collection is counted as it begins.
	jvm->collections_before_wait = jvm_collections(jvm);
	jvm->collections_before_wait -= jvm_is_collecting(jvm);
	if (!blocked->thread->named_by_runtime)
		jvm_name_thread(jvm, blocked->thread);
	return jvm_explain_monitor(jvm, blocked, &thread, cause) || jvm_explain_parking(jvm, &thread, cause);
}

static bool has_unknown_code(const struct walk *walk)
{
	for (size_t i = 0; i < walk->count; i++)
		if (!walk->frames[i].place)
			return true;
	return walk->end != WALK_WHOLE;
}

static bool review_walk(void **state, struct process *process, const struct observation *seen,
                        struct walk *walk)
{
	const struct search *search = *state;
	struct jvm *jvm = (search && search->jvm) || has_unknown_code(walk) ? find(state, process) : NULL;
	return jvm && jvm_review_walk(jvm, seen, walk);
}

static bool name_thread(void **state, struct thread *thread)
{
	struct jvm *jvm = find(state, thread->process);
	return jvm && jvm_name_thread(jvm, thread);
}

static void find_sources(void **state, struct process *process, struct code *code)
{
	struct search *search = *state = *state ? *state : must_new(struct search);
	if (search->jvm || process_find_module(process, "libjvm.so"))
		source_roots_apply(&search->roots, code);
}

static void release(void *state)
{
	struct jvm *jvm = ((struct search *)state)->jvm;
	source_roots_free(&((struct search *)state)->roots);
	free(state);
	if (!jvm)
		return;
	struct map *maps[] = {
	    &jvm->field_offsets, &jvm->numbers_by_object, &jvm->objects_by_number, &jvm->numbers_by_monitor,
	    &jvm->last_numbers,  &jvm->likely_threads,    &jvm->failed_searches,   &jvm->roles};
	for (size_t i = 0; i < COUNT_OF(maps); i++)
		map_free(maps[i]);
	map_free_with_values(&jvm->method_checks);
	jvm_code_cache_free(jvm);
	free(jvm);
}

const struct runtime_reader jvm_reader = {explain_wait, release, .review_walk = review_walk,
                                          .name_thread = name_thread, .find_sources = find_sources};
