// Hands each event to the file that adds it up, and itself counts allocations, collections and throws.
#include <string.h>

#include "base/text.h"
#include "report/runtime/gathering.h"

const char *const weight_names[WEIGHT_COUNT] = {"", "alloc", "objects", "lock", "exception", "live", "peak"};

enum weight weight_named(const char *name)
{
	static const char *const other_names[WEIGHT_COUNT] = {"",           "gcalloc", "allocations", "monitor",
	                                                      "exceptions", "inuse",   "peak"};
	for (enum weight weight = WEIGHT_BYTES; weight < WEIGHT_COUNT; weight++)
		if (strcmp(name, weight_names[weight]) == 0 || strcmp(name, other_names[weight]) == 0)
			return weight;
	return WEIGHT_SAMPLES;
}

struct runtime *runtime_create(const struct runtime_request *request, row_adder *add_row, void *context,
                               uint64_t from, uint64_t to)
{
	struct runtime *runtime = must_new(struct runtime);
	runtime->request = *request;
	runtime->from = from;
	runtime->to = to ? to : UINT64_MAX;
	runtime->gathering = must_new(struct gathering);
	runtime->gathering->add_row = add_row;
	runtime->gathering->context = context;
	array_push(&runtime->methods, {0});
	array_push(&runtime->classes, {0});
	array_push(&runtime->threads, {0});
	array_push(&runtime->locks, {0});
	array_push(&runtime->counters, {0});
	array_push(&runtime->paths, {0});
	array_push(&runtime->traces, {0});
	array_each (address, &request->tracked)
		map_put(&runtime->gathering->tracked, *address, 0, 1);
	runtime->has_tracked = request->tracked.count;
	return runtime;
}

void runtime_set_start(struct runtime *runtime, uint64_t start)
{
	runtime->start = start;
	// In Mono's logs, some events are older than the first buffer.
	runtime->from += runtime->from || runtime->to != UINT64_MAX ? start : 0;
	runtime->to += runtime->to != UINT64_MAX ? start : 0;
}

void runtime_switch_thread(struct runtime *runtime, uint64_t key, uint64_t id)
{
	runtime->gathering->thread = key ? runtime_thread(runtime, key) : 0;
	runtime->gathering->thread_id = id;
	runtime->buffers++;
}

static bool is_chosen(const struct runtime *runtime, const struct runtime_event *event)
{
	return is_in_range(runtime, event->time) && is_chosen_thread(runtime, current_thread(runtime)->key);
}

static void take_allocation(struct runtime *runtime, const struct runtime_event *event)
{
	enum weight weight = runtime->request.weight;
	uint32_t class = runtime_class_of_object(runtime, event->id);
	uint32_t trace = weight || runtime->request.keeps_traces ? trace_of_event(runtime, event) : 0;
	runtime->classes.items[class].objects++;
	runtime->classes.items[class].bytes += event->size;
	if (trace)
		trace_tally(runtime, tally_owner(TALLY_CLASS, class), trace, event->size);
	if (weight == WEIGHT_BYTES || weight == WEIGHT_OBJECTS)
		trace_weigh(runtime, trace, event->time, weight == WEIGHT_BYTES ? event->size : 1);
	if (runtime->has_tracked || runtime->request.found_size || runtime->request.found_name)
		remark_on_object(runtime, event, trace);
}

static void take_handle(struct runtime *runtime, const struct runtime_event *event)
{
	if (!is_chosen(runtime, event) || event->kind >= HANDLE_KINDS)
		return;
	struct handles *handles = &runtime->handles[event->kind];
	uint32_t trace = trace_of_event(runtime, event);
	bool is_new = event->type == EVENT_HANDLE_CREATED;
	handles->created += is_new;
	handles->destroyed += !is_new;
	handles->most = max_u64(handles->most, saturating_sub(handles->created, handles->destroyed));
	trace_tally(runtime, tally_owner(is_new ? TALLY_HANDLE_CREATED : TALLY_HANDLE_DESTROYED, event->kind),
	            trace, 1);
	if (runtime->has_tracked)
		remark_on_object(runtime, event, trace);
}

static void take_throw(struct runtime *runtime, const struct runtime_event *event)
{
	if (!is_chosen(runtime, event))
		return;
	uint32_t trace = trace_of_event(runtime, event);
	runtime->throws++;
	trace_tally(runtime, tally_owner(TALLY_THROWS, 0), trace, 1);
	if (runtime->request.weight == WEIGHT_THROWS)
		trace_weigh(runtime, trace, event->time, 1);
}

static uint64_t end_span(struct collections *spans, uint64_t time)
{
	uint64_t length = spans->began ? saturating_sub(time, spans->began) : 0;
	spans->time += length;
	spans->longest = max_u64(spans->longest, length);
	spans->began = 0;
	return length;
}

// A concurrent collection may end on another thread than it began on, so phases are paired by generation.
static void take_phase(struct runtime *runtime, const struct runtime_event *event)
{
	if (event->generation >= GENERATIONS)
		return;
	struct collections *collections = &runtime->collections[event->generation], *pauses = &runtime->pauses;
	if (event->kind == GC_START) {
		collections->count++;
		collections->began = event->time;
	} else if (event->kind == GC_END) {
		end_span(collections, event->time);
	} else if ((event->kind == GC_STOPPING_WORLD || event->kind == GC_STOPPING_WORLD_LOCKED) &&
	           is_in_range(runtime, event->time)) {
		pauses->began = event->time;
	} else if (event->kind == GC_WORLD_STARTED && pauses->began) {
		struct pause pause = {saturating_sub(pauses->began, runtime->start), end_span(pauses, event->time),
		                      event->generation};
		pauses->count++;
		if (runtime->request.keeps_series)
			array_push(&runtime->pause_series, pause);
	}
}

static void take_hit(struct runtime *runtime, const struct runtime_event *event)
{
	if (!runtime->request.counts_addresses || !is_in_range(runtime, event->time) ||
	    !is_chosen_thread(runtime, event->id))
		return;
	runtime->hit_kind = runtime->hits.count ? runtime->hit_kind : event->kind;
	for (size_t i = 0; i < event->index; i++)
		map_put(&runtime->hits, event->list[i], 0, map_get(&runtime->hits, event->list[i], 0) + 1);
}

__attribute__((noinline)) static void take_other(struct runtime *runtime, const struct runtime_event *event)
{
	switch (event->type) {
	case EVENT_THROW: take_throw(runtime, event); break;
	case EVENT_CLAUSE:
		if (is_chosen(runtime, event) && event->kind < CLAUSE_KINDS)
			runtime->clauses[event->kind]++;
		break;
	case EVENT_FINALIZER_BEGIN: runtime->finalized += is_chosen(runtime, event); break;
	case EVENT_HANDLE_CREATED:
	case EVENT_HANDLE_DESTROYED: take_handle(runtime, event); break;
	case EVENT_MONITOR: locks_take(runtime, event, is_chosen(runtime, event)); break;
	case EVENT_NATIVE_SYMBOL:
		if (text_starts_with(event->text, MONITOR_SYMBOL_PREFIX))
			locks_take_symbol(runtime, event, text_after(event->text, MONITOR_SYMBOL_PREFIX));
		else
			names_take(runtime, event);
		break;
	case EVENT_GC_PHASE: take_phase(runtime, event); break;
	case EVENT_HIT: take_hit(runtime, event); break;
	case EVENT_COUNTER: counters_describe(runtime, event); break;
	case EVENT_COUNTER_VALUE: counters_take_value(runtime, event); break;
	case EVENT_HEAP_RESIZE:
		runtime->resizes++;
		runtime->largest_heap = max_u64(runtime->largest_heap, event->size);
		break;
	case EVENT_CODE_BUFFER:
		runtime->helpers++;
		runtime->helper_size += event->size;
		break;
	case EVENT_MOVES: runtime->moves += event->count / 2; __attribute__((fallthrough));
	case EVENT_HEAP_OBJECT:
		if (runtime->has_tracked)
			remark_on_object(runtime, event, 0);
		__attribute__((fallthrough));
	case EVENT_HEAPSHOT_BEGIN:
	case EVENT_HEAPSHOT_END:
	case EVENT_ROOTS:
	case EVENT_ROOT_RANGE_ADDED:
	case EVENT_ROOT_RANGE_REMOVED: heap_take(runtime, event); break;
	default: names_take(runtime, event);
	}
}

void runtime_take(struct runtime *runtime, const struct runtime_event *event)
{
	current_thread(runtime)->last_time = max_u64(current_thread(runtime)->last_time, event->time);
	if (!LIKELY(!runtime->request.lists_events))
		remark_on_event(runtime, event);
	if (event->type == EVENT_ENTER)
		calls_enter(runtime, event);
	else if (event->type == EVENT_LEAVE || event->type == EVENT_LEAVE_BY_EXCEPTION)
		calls_leave(runtime, event);
	else if (event->type != EVENT_ALLOCATION)
		take_other(runtime, event);
	else if (is_chosen(runtime, event))
		take_allocation(runtime, event);
}

uint64_t runtime_size(const struct runtime *runtime)
{
	const struct gathering *gathering = runtime->gathering;
	uint64_t entries = gathering->indexes.count + gathering->traces.count + gathering->tallies.count +
	                   gathering->tracked.count + runtime->hits.count + runtime->counter_series.count +
	                   runtime->pause_series.count + runtime->paths.count;
	return entries * BYTES_PER_ENTRY + gathering->text_size + heap_size(gathering->heap);
}

void runtime_finish(struct runtime *runtime)
{
	struct gathering *gathering = runtime->gathering;
	calls_finish(runtime);
	locks_finish(runtime);
	names_finish(runtime);
	traces_finish(runtime);
	heap_free(gathering->heap);
	map_free(&gathering->indexes);
	map_free(&gathering->traces);
	map_free(&gathering->traces_by_hash);
	map_free(&gathering->tallies);
	map_free(&gathering->tracked);
	free(gathering);
	runtime->gathering = NULL;
}

bool runtime_has_data(const struct runtime *runtime)
{
	bool has_counter = false;
	array_each (counter, &runtime->counters)
		has_counter |= counter->name && !counter->is_own;
	return has_counter || runtime->images.count || runtime->classes.count > 2 || runtime->throws ||
	       runtime->locks.count > 1;
}

#define free_with_names(array) \
	({ \
		array_each (item, array) \
			free(item->name); \
		array_free(array); \
	})

void runtime_free(struct runtime *runtime)
{
	free(runtime->header.options);
	free(runtime->header.architecture);
	free(runtime->header.system);
	array_each (thread, &runtime->threads)
		array_free(&thread->calls);
	array_each (counter, &runtime->counters) {
		free(counter->section);
		free(counter->last.text);
	}
	array_each (value, &runtime->counter_series)
		free(value->text);
	array_each (shot, &runtime->heapshots) {
		array_free(&shot->classes);
		array_free(&shot->referrers);
	}
	array_each (path, &runtime->paths)
		free(path->root);
	free_with_names(&runtime->methods);
	free_with_names(&runtime->classes);
	free_with_names(&runtime->threads);
	free_with_names(&runtime->counters);
	free_with_names(&runtime->symbols);
	free_with_names(&runtime->binaries);
	named_t *lists[] = {&runtime->images, &runtime->assemblies, &runtime->domains, &runtime->contexts};
	for (size_t i = 0; i < COUNT_OF(lists); i++)
		free_with_names(lists[i]);
	free_with_names(&runtime->lock_classes);
	array_free(&runtime->locks);
	array_free(&runtime->lock_holders);
	array_free(&runtime->pause_series);
	array_free(&runtime->counter_series);
	array_free(&runtime->heapshots);
	array_free(&runtime->paths);
	array_free(&runtime->traces);
	array_free(&runtime->tallies);
	map_free(&runtime->hits);
	free(runtime);
}
