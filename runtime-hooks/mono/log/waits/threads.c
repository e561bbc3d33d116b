// Which thread has which of Mono's ids, which monitor it waits to enter, and which has stopped the world.
#include <stdio.h>
#include <unistd.h>

#include "base/system/clock.h"
#include "base/text.h"
#include "runtime-hooks/mono/log/waits/waits.h"

struct mono_state shared_state;
static bool is_known_version, is_read_by_collector;

static struct mono_thread *thread_with_id(int small_id)
{
	return small_id >= 0 && small_id < MONO_MOST_THREADS ? &shared_state.threads[small_id] : NULL;
}

static uint64_t own_handle(void)
{
	MonoObject *thread = mono_thread_internal_current();
	MonoClassField *field =
	    thread ? mono_class_get_field_from_name(mono_object_get_class(thread), "handle") : NULL;
	return field ? *(const uint64_t *)((const char *)thread + mono_field_get_offset(field)) : 0;
}

static void on_thread_started(UNUSED MonoProfiler *profiler, UNUSED uintptr_t handle)
{
	int id = mono_thread_info_get_small_id();
	struct mono_thread *own = thread_with_id(id);
	if (!own)
		return;
	*own = (struct mono_thread){(uint64_t)gettid(), (uintptr_t)mono_thread_info_current_unchecked(),
	                            is_read_by_collector ? own_handle() : 0};
	_Atomic uint32_t *count = &shared_state.summary.thread_count;
	for (uint32_t old = *count;
	     old <= (uint32_t)id && !atomic_compare_exchange_weak(count, &old, (uint32_t)id + 1);)
		;
}

// Not at thread_stopped: a join lasts beyond that.
static void on_thread_exited(UNUSED MonoProfiler *profiler, UNUSED uintptr_t handle)
{
	struct mono_thread *own = thread_with_id(mono_thread_info_get_small_id());
	if (own && own->tid == (uint64_t)gettid())
		own->tid = 0;
}

// Mono inflates a lock before it raises the contention.
static const volatile monitor_owner_t *record_of_monitor(MonoObject *lock)
{
	uint64_t word = *lock_word_of(lock);
	return is_known_version && (word & LOCK_WORD_INFLATED) ? (const void *)(word & ~(uint64_t)LOCK_WORD_FLAGS)
	                                                       : NULL;
}

void waits_report_monitor(MonoObject *lock)
{
	const volatile monitor_owner_t *record = record_of_monitor(lock);
	if (!record)
		return;
	monitor_owner_t owner = *record;
	const struct mono_thread *holder = owner ? thread_with_id(owner) : NULL;
	MonoClass *class = mono_object_get_class(lock);
	const char *space = mono_class_get_namespace(class);
	char text[256];
	snprintf(text, sizeof text, MONITOR_SYMBOL_PREFIX "%s%s%s", space, *space ? "." : "",
	         mono_class_get_name(class));
	tracer->event(&(struct runtime_event){EVENT_NATIVE_SYMBOL, .id = (uintptr_t)record,
	                                      .size = holder ? holder->tid : 0, .text = text});
}

static void on_contention(UNUSED MonoProfiler *profiler, MonoObject *lock)
{
	volatile struct mono_thread *own = thread_with_id(mono_thread_info_get_small_id());
	if (!own)
		return;
	MonoClass *class = mono_object_get_class(lock);
	own->class_space = (uintptr_t)mono_class_get_namespace(class);
	own->class_name = (uintptr_t)mono_class_get_name(class);
	own->monitor = (uintptr_t)record_of_monitor(lock);
}

static void on_contention_over(UNUSED MonoProfiler *profiler, UNUSED MonoObject *lock)
{
	struct mono_thread *own = thread_with_id(mono_thread_info_get_small_id());
	if (own)
		own->monitor = 0;
}

static void on_gc_phase(UNUSED MonoProfiler *profiler, MonoProfilerGCEvent phase, UNUSED uint32_t generation,
                        UNUSED mono_bool is_serial)
{
	if (phase == MONO_GC_EVENT_PRE_STOP_WORLD_LOCKED) {
		const struct mono_thread *own = thread_with_id(mono_thread_info_get_small_id());
		shared_state.summary.stopper = own ? own->tid : 0;
		shared_state.summary.pause_end = UINT64_MAX;
	} else if (phase == MONO_GC_EVENT_POST_START_WORLD) {
		shared_state.summary.pause_end = clock_now();
	}
}

static bool has_known_version(void)
{
	char *build = mono_get_runtime_build_info();
	bool is_known =
	    text_starts_with(build, "6.8.") || text_starts_with(build, "6.10.") || text_starts_with(build, "6.12.");
	mono_free(build);
	return is_known && mono_thread_info_get_small_id && mono_thread_info_current_unchecked &&
	       mono_thread_internal_current;
}

void waits_install(void)
{
	bool is_wall_clock = notifier->is_wall_clock();
	is_known_version = (is_wall_clock || tracer) && has_known_version();
	if (!is_known_version && is_wall_clock)
		notifier->note("monitors, GC pauses and awaits are told apart only in Mono 6.8 to 6.12");
	if (!is_known_version)
		return;
	// Monitor events need the threads' ids too, and the program may turn those on later.
	MonoProfilerHandle handle = mono_profiler_create(NULL);
	mono_profiler_set_thread_started_callback(handle, on_thread_started);
	mono_profiler_set_thread_exited_callback(handle, on_thread_exited);
	if (!is_wall_clock)
		return;
	mono_profiler_set_monitor_contention_callback(handle, on_contention);
	mono_profiler_set_monitor_acquired_callback(handle, on_contention_over);
	mono_profiler_set_monitor_failed_callback(handle, on_contention_over);
	mono_profiler_set_gc_event_callback(handle, on_gc_phase);
	awaits_install();
	is_read_by_collector = true;
	notifier->share_mono_state(&shared_state);
}
