// The internal calls behind Mono.Profiler.Log.LogProfiler, by which a program changes the settings as it runs.
#include <mono/metadata/loader.h>
#include <pthread.h>

#include "runtime-hooks/mono/log/hooks.h"

enum { SAMPLE_NONE, SAMPLE_PROCESS, SAMPLE_REAL };

// The collector never takes it, so a thread may be stopped while it holds it.
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static void follow_settings(void)
{
	pthread_mutex_lock(&lock);
	library->follow_settings();
	events_follow_settings();
	gc_follow_settings();
	pthread_mutex_unlock(&lock);
}

#define NUMBER(name, field, most) \
	static int32_t get_##name(void) \
	{ \
		return tracer->settings->field; \
	} \
	static void set_##name(int32_t value) \
	{ \
		if (value >= 0 && value <= (most)) \
			tracer->settings->field = value; \
		tracer->settings->has_frame_limit |= &tracer->settings->field == &tracer->settings->frames; \
		follow_settings(); \
	}

#define SWITCH(name, bit) \
	static MonoBoolean get_##name(void) \
	{ \
		return is_traced(bit); \
	} \
	static void set_##name(MonoBoolean is_on) \
	{ \
		if (is_on) \
			tracer->settings->switches |= (bit); \
		else \
			tracer->settings->switches &= ~(unsigned)(bit); \
		follow_settings(); \
	}

// clang-format off
#define PROPERTIES(number, toggle) \
	number(StackTraceFrames, frames, MOST_EVENT_FRAMES) \
	number(HeapshotMode, heapshot_mode, HEAPSHOT_BY_COUNT) \
	number(HeapshotMillisecondsFrequency, heapshot_milliseconds, INT32_MAX) \
	number(HeapshotCollectionsFrequency, heapshot_collections, INT32_MAX) \
	number(CallDepth, call_depth, INT32_MAX) \
	toggle(ExceptionEvents, TRACE_EXCEPTION) \
	toggle(MonitorEvents, TRACE_MONITOR) \
	toggle(GCEvents, TRACE_GC) \
	toggle(GCAllocationEvents, TRACE_ALLOCATION) \
	toggle(GCMoveEvents, TRACE_MOVE) \
	toggle(GCRootEvents, TRACE_ROOT) \
	toggle(GCHandleEvents, TRACE_HANDLE) \
	toggle(GCFinalizationEvents, TRACE_FINALIZATION) \
	toggle(CounterEvents, TRACE_COUNTER) \
	toggle(JitEvents, TRACE_JIT)

// clang-format on

PROPERTIES(NUMBER, SWITCH)

static int32_t get_most_frames(void)
{
	return MOST_EVENT_FRAMES;
}

static void get_sample_mode(int32_t *mode, int32_t *frequency)
{
	struct sampling sampling = tracer->sampling();
	*mode = !sampling.is_on ? SAMPLE_NONE : sampling.mode == MODE_WALL ? SAMPLE_REAL : SAMPLE_PROCESS;
	*frequency = (int32_t)sampling.frequency;
}

static MonoBoolean set_sample_mode(int32_t mode, int32_t frequency)
{
	return mode >= SAMPLE_NONE && mode <= SAMPLE_REAL &&
	       tracer->change_sampling((struct sampling){
	           mode != SAMPLE_NONE, mode == SAMPLE_REAL ? MODE_WALL : MODE_CPU, (uint64_t)frequency});
}

#define CLASS "Mono.Profiler.Log.LogProfiler::"
#define ADD_PROPERTY(name, ...) \
	mono_add_internal_call(CLASS "Get" #name, get_##name); \
	mono_add_internal_call(CLASS "Set" #name, set_##name);

void internal_calls_add(void)
{
	PROPERTIES(ADD_PROPERTY, ADD_PROPERTY)
	mono_add_internal_call(CLASS "GetMaxStackTraceFrames", get_most_frames);
	mono_add_internal_call(CLASS "TriggerHeapshot", gc_take_heapshot);
	mono_add_internal_call(CLASS "GetSampleMode", get_sample_mode);
	mono_add_internal_call(CLASS "SetSampleMode", set_sample_mode);
}
