// The stacks of events: mprof-report's traces, and the rows of a profile that is weighed by an event.
#define XXH_INLINE_ALL
#include <xxhash.h>

#include "report/runtime/gathering.h"

static uint32_t trace_with(struct runtime *runtime, uint32_t caller, uint32_t method)
{
	return array_intern_index(&runtime->traces, &runtime->gathering->traces, caller, method, {caller, method});
}

static uint32_t trace_of_list(struct runtime *runtime, const uint64_t *methods, size_t count)
{
	XXH128_hash_t hash = XXH3_128bits(methods, count * sizeof *methods);
	uint32_t trace = (uint32_t)map_get(&runtime->gathering->traces_by_hash, hash.low64, hash.high64);
	if (trace)
		return trace;
	for (size_t i = 0; i < count; i++)
		trace = trace_with(runtime, trace, runtime_method(runtime, methods[i]));
	map_put(&runtime->gathering->traces_by_hash, hash.low64, hash.high64, trace);
	return trace;
}

// Like mprof-report, this keeps the outermost frames of an event's own stack, and the innermost of open calls.
uint32_t trace_of_event(struct runtime *runtime, const struct runtime_event *event)
{
	const struct runtime_request *request = &runtime->request;
	if (!request->keeps_traces && (!request->weight || event->type == EVENT_ENTER))
		return 0;
	uint64_t most = request->weight ? UINT64_MAX : request->trace_frames;
	if (event->has_stack)
		return trace_of_list(runtime, event->list, min_u64(event->count, most));
	const struct runtime_thread *thread = current_thread(runtime);
	uint32_t trace = 0;
	for (size_t i = saturating_sub(thread->calls.count, most); i < thread->calls.count; i++)
		trace = trace_with(runtime, trace, thread->calls.items[i].method);
	return trace;
}

void trace_tally(struct runtime *runtime, uint64_t owner, uint32_t trace, uint64_t weight)
{
	if (trace && runtime->request.keeps_traces)
		array_intern(&runtime->tallies, &runtime->gathering->tallies, owner, trace, {owner, 0, trace})
		    ->weight += weight;
}

void trace_weigh(struct runtime *runtime, uint32_t trace, uint64_t time, uint64_t weight)
{
	const struct gathering *gathering = runtime->gathering;
	// Method 0 stands for the lack of any.
	gathering->add_row(gathering->context, gathering->thread_id, trace ? trace : trace_with(runtime, 0, 0),
	                   saturating_sub(time, runtime->start), weight);
}

static int by_owner_and_weight(const void *left, const void *right)
{
	const struct tally *a = left, *b = right;
	return a->owner != b->owner     ? compare_u64(a->owner, b->owner)
	       : a->weight != b->weight ? compare_u64(b->weight, a->weight)
	                                : compare_u64(a->trace, b->trace);
}

void traces_finish(struct runtime *runtime)
{
	size_t count = runtime->tallies.count, kept = 0;
	for (size_t i = 0; i < count; i++) {
		struct tally tally = runtime->tallies.items[i];
		if (tally.owner >> 32 != TALLY_CLASS || !runtime->classes.items[tally.owner].is_stand_in)
			continue;
		runtime->tallies.items[i].trace = 0;
		trace_tally(runtime, runtime->classes.items[tally.owner].stands_for, tally.trace, tally.weight);
	}
	array_each (tally, &runtime->tallies)
		if (tally->trace)
			runtime->tallies.items[kept++] = *tally;
	runtime->tallies.count = kept;
	array_sort(&runtime->tallies, by_owner_and_weight);
}
