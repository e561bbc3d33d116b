// Collections and heapshots. Most of this runs while the world is stopped.
#include <mono/metadata/appdomain.h>
#include <mono/metadata/mono-gc.h>

#include "base/system/clock.h"
#include "runtime-hooks/mono/log/hooks.h"

enum { PAIRS_PER_EVENT = 128, MAJOR = 1, VTABLE_TAG_BITS = 7 };

static MonoProfilerHandle handle;
static _Atomic bool is_requested, is_shutting_down;

// Guarded by Mono's GC lock.
static struct {
	bool is_taking;
	uint64_t majors, last_time;
} heapshots;

static void report_pairs(enum sonde_event_type type, const void *const *firsts, const void *const *seconds,
                         size_t stride, uint64_t count)
{
	uint64_t list[2 * PAIRS_PER_EVENT];
	for (uint64_t done = 0; done < count;) {
		uint32_t size = 0;
		for (; done < count && size < COUNT_OF(list); done++) {
			list[size++] = (uintptr_t)firsts[done * stride];
			list[size++] = (uintptr_t)seconds[done * stride];
		}
		NOTIFY(type, .count = size, .list = list);
	}
}

static void on_moves(UNUSED MonoProfiler *profiler, MonoObject *const *objects, uint64_t count)
{
	report_pairs(SONDE_OBJECTS_MOVED, (const void *const *)objects, (const void *const *)objects + 1, 2,
	             count / 2);
}

static void on_roots(UNUSED MonoProfiler *profiler, uint64_t count, const mono_byte *const *slots,
                     MonoObject *const *objects)
{
	report_pairs(SONDE_ROOTS, (const void *const *)slots, (const void *const *)objects, 1, count);
}

static void on_resize(UNUSED MonoProfiler *profiler, uintptr_t size)
{
	NOTIFY(SONDE_HEAP_RESIZED, .amount = size);
}

static void on_root_range_added(UNUSED MonoProfiler *profiler, const mono_byte *start, uintptr_t size,
                                MonoGCRootSource source, const void *key, const char *name)
{
	uint64_t id = key && (int)source == ROOT_DOMAIN ? (uint64_t)mono_domain_get_id((MonoDomain *)key)
	              : key && (int)source == ROOT_CONTEXT_STATIC
	                  ? (uint64_t)mono_context_get_id((MonoAppContext *)key)
	                  : (uintptr_t)key;
	NOTIFY(SONDE_ROOT_RANGE_ADDED, (uint16_t)source, .id = (uintptr_t)start, .parent = id, .amount = size,
	       .name = name);
}

static void on_root_range_removed(UNUSED MonoProfiler *profiler, const mono_byte *start)
{
	NOTIFY(SONDE_ROOT_RANGE_REMOVED, .id = (uintptr_t)start);
}

static int report_object(MonoObject *object, UNUSED MonoClass *class, uintptr_t size, uintptr_t count,
                         MonoObject **targets, uintptr_t *offsets, UNUSED void *unused)
{
	NOTIFY(SONDE_HEAP_OBJECT, .generation = (uint16_t)mono_gc_get_generation(object),
	       .object = (uintptr_t)object, .id = (uintptr_t)object->vtable & ~(uintptr_t)VTABLE_TAG_BITS,
	       .amount = round_up(size, sizeof(uint64_t)), .list = (const uint64_t *)targets, .offsets = offsets,
	       .count = count);
	return 0;
}

static bool is_heapshot_due(bool is_major)
{
	const struct trace_settings *settings = tracer->settings;
	switch (atomic_load(&settings->heapshot_mode)) {
	case HEAPSHOT_EVERY_MAJOR: return is_major;
	case HEAPSHOT_BY_COUNT:
		return is_major && heapshots.majors % max_u64((uint64_t)settings->heapshot_collections, 1) == 0;
	case HEAPSHOT_BY_TIME:
		return heapshots.last_time ? clock_now() - heapshots.last_time >=
		                                 (uint64_t)settings->heapshot_milliseconds * MILLISECOND
		                           : is_major;
	default: return false;
	}
}

static void follow_roots(void)
{
	SET_CALLBACK(handle, gc_roots,
	             is_traced(TRACE_ROOT) && (heapshots.is_taking || tracer->settings->has_defaults), on_roots);
}

static void begin_pause(bool is_major, bool is_blocking)
{
	bool is_due = is_heapshot_due(is_major);
	heapshots.is_taking = is_major && is_blocking && (is_due || is_requested);
	NOTIFY(SONDE_WORLD_STOPPED);
	if (heapshots.is_taking) {
		is_requested = false;
		follow_roots();
		NOTIFY(SONDE_HEAPSHOT_BEGAN);
	} else if (is_due) {
		// Any other collection leaves dead objects in the heap.
		gc_ask_for_heapshot();
	}
}

static void end_pause(void)
{
	if (heapshots.is_taking) {
		mono_gc_walk_heap(0, report_object, NULL);
		NOTIFY(SONDE_HEAPSHOT_ENDED);
		heapshots.last_time = clock_now();
		heapshots.is_taking = false;
		follow_roots();
	}
	NOTIFY(SONDE_WORLD_RESUMING);
}

static void on_phase(UNUSED MonoProfiler *profiler, MonoProfilerGCEvent phase, uint32_t generation,
                     mono_bool is_serial)
{
	NOTIFY(SONDE_GC_PHASE, (uint16_t)phase, (uint16_t)generation);
	if (phase == MONO_GC_EVENT_POST_STOP_WORLD)
		begin_pause(generation == MAJOR, is_serial);
	else if (phase == MONO_GC_EVENT_PRE_START_WORLD)
		end_pause();
	else if (phase == MONO_GC_EVENT_START && generation == MAJOR)
		heapshots.majors++;
	else if (phase == MONO_GC_EVENT_POST_START_WORLD && !is_traced(TRACE_GC))
		gc_follow_settings();
}

void gc_follow_settings(void)
{
	bool has_schedule = tracer->settings->heapshot_mode != HEAPSHOT_NONE &&
	                    tracer->settings->heapshot_mode != HEAPSHOT_ON_DEMAND;
	SET_CALLBACK(handle, gc_event,
	             is_traced(TRACE_GC | TRACE_MOVE | TRACE_ROOT) || has_schedule || is_requested, on_phase);
	SET_CALLBACK(handle, gc_resize, is_traced(TRACE_GC), on_resize);
	SET_CALLBACK(handle, gc_moves, is_traced(TRACE_MOVE), on_moves);
	follow_roots();
}

void gc_take_heapshot(void)
{
	// The first try may only finish a concurrent collection.
	enum { MOST_TRIES = 3 };
	is_requested = true;
	for (int tries = 0; is_requested && tries < MOST_TRIES; tries++) {
		gc_follow_settings();
		mono_gc_collect(mono_gc_max_generation());
	}
}

static void on_finalizers_done(UNUSED MonoProfiler *profiler)
{
	mono_profiler_set_gc_finalized_callback(handle, NULL);
	if (is_requested && !is_shutting_down)
		gc_take_heapshot();
}

// The finalizer thread takes it, so that Mono need not know of any thread of ours.
void gc_ask_for_heapshot(void)
{
	if (is_shutting_down)
		return;
	is_requested = true;
	mono_profiler_set_gc_finalized_callback(handle, on_finalizers_done);
	mono_gc_finalize_notify();
}

static void on_shutdown_begin(UNUSED MonoProfiler *profiler)
{
	is_shutting_down = true;
	if (tracer->settings->has_heapshot_at_shutdown || is_requested)
		gc_take_heapshot();
}

void gc_install(void)
{
	handle = mono_profiler_create(NULL);
	// Roots that are logged later can only be told apart by ranges that were registered from the start.
	mono_profiler_set_gc_root_register_callback(handle, on_root_range_added);
	mono_profiler_set_gc_root_unregister_callback(handle, on_root_range_removed);
	mono_profiler_set_runtime_shutdown_begin_callback(handle, on_shutdown_begin);
	gc_follow_settings();
}
