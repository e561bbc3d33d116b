// The events that happen on the program's own threads, most of them with a stack.
#include <mono/metadata/appdomain.h>
#include <mono/metadata/loader.h>

#include "runtime-hooks/mono/log/hooks.h"

static MonoProfilerHandle handle;
static _Atomic bool has_started;

struct interpreted_stack {
	uint32_t count;
	uint32_t room; // one more than the limit, which shows that the stack goes on
	uint64_t *methods;
};

static mono_bool add_frame(MonoMethod *method, UNUSED int32_t native_offset, UNUSED int32_t il_offset,
                           UNUSED mono_bool is_managed, void *context)
{
	struct interpreted_stack *stack = context;
	stack->methods[stack->count++] = (uintptr_t)method;
	return stack->count == stack->room;
}

// The machine's stack shows only the interpreter, so here Mono has to be asked.
__attribute__((noinline)) static void report_interpreted(const struct sonde_event *event)
{
	struct interpreted_stack stack = {
	    0, (uint32_t)trace_frame_limit(tracer->settings,
	                                   event->type == SONDE_MONITOR && event->kind == SONDE_CONTENDED) +
	           1};
	uint64_t methods[stack.room];
	stack.methods = methods;
	if (has_started && mono_domain_get())
		mono_stack_walk_no_il(add_frame, &stack);
	struct sonde_event listed = *event;
	listed.list = stack.methods;
	listed.count = stack.count;
	notify(&listed);
}

static inline void report_with_stack(const struct sonde_event *event)
{
	if (is_interpreting() && !tracer->settings->logs_calls && tracer->settings->frames > 0)
		report_interpreted(event);
	else
		notify(event);
}

static void on_allocation(UNUSED MonoProfiler *profiler, MonoObject *object)
{
	uint64_t size = round_up(mono_object_get_size(object), sizeof(uint64_t));
	tally_add(TALLY_OBJECTS, 1);
	tally_add(TALLY_BYTES, size);
	report_with_stack(
	    EVENT(SONDE_ALLOCATION, .id = (uintptr_t)object->vtable, .object = (uintptr_t)object, .amount = size));
}

static void on_throw(UNUSED MonoProfiler *profiler, MonoObject *exception)
{
	report_with_stack(EVENT(SONDE_THROW, .object = (uintptr_t)exception));
}

static void on_clause(UNUSED MonoProfiler *profiler, MonoMethod *method, uint32_t index, MonoExceptionEnum kind,
                      MonoObject *exception)
{
	NOTIFY(SONDE_CLAUSE, (uint16_t)kind, .method = (uintptr_t)method, .object = (uintptr_t)exception,
	       .index = index);
}

static void on_contention(UNUSED MonoProfiler *profiler, MonoObject *lock)
{
	tally_add(TALLY_CONTENTIONS, 1);
	tally_change_waiters(1);
	waits_report_monitor(lock);
	report_with_stack(EVENT(SONDE_MONITOR, SONDE_CONTENDED, .object = (uintptr_t)lock));
}

static void on_acquired(UNUSED MonoProfiler *profiler, MonoObject *lock)
{
	tally_change_waiters(-1);
	report_with_stack(EVENT(SONDE_MONITOR, SONDE_ACQUIRED, .object = (uintptr_t)lock));
}

static void on_not_acquired(UNUSED MonoProfiler *profiler, MonoObject *lock)
{
	tally_change_waiters(-1);
	report_with_stack(EVENT(SONDE_MONITOR, SONDE_NOT_ACQUIRED, .object = (uintptr_t)lock));
}

static void on_handle_created(UNUSED MonoProfiler *profiler, uint32_t index, MonoGCHandleType kind,
                              MonoObject *object)
{
	report_with_stack(EVENT(SONDE_HANDLE_CREATED, (uint16_t)kind, .object = (uintptr_t)object, .index = index));
}

static void on_handle_deleted(UNUSED MonoProfiler *profiler, uint32_t index, MonoGCHandleType kind)
{
	report_with_stack(EVENT(SONDE_HANDLE_DESTROYED, (uint16_t)kind, .index = index));
}

static void on_finalizers_begin(UNUSED MonoProfiler *profiler)
{
	NOTIFY(SONDE_FINALIZERS_BEGAN);
}

static void on_finalizers_end(UNUSED MonoProfiler *profiler)
{
	NOTIFY(SONDE_FINALIZERS_ENDED);
}

static void on_finalizer_begin(UNUSED MonoProfiler *profiler, MonoObject *object)
{
	tally_add(TALLY_FINALIZED, 1);
	NOTIFY(SONDE_FINALIZER_BEGAN, .object = (uintptr_t)object);
}

static void on_finalizer_end(UNUSED MonoProfiler *profiler, MonoObject *object)
{
	NOTIFY(SONDE_FINALIZER_ENDED, .object = (uintptr_t)object);
}

static void on_initialized(UNUSED MonoProfiler *profiler)
{
	has_started = true;
}

void events_follow_settings(void)
{
	SET_CALLBACK(handle, gc_allocation, is_traced(TRACE_ALLOCATION), on_allocation);
	SET_CALLBACK(handle, exception_throw, is_traced(TRACE_EXCEPTION), on_throw);
	SET_CALLBACK(handle, exception_clause, is_traced(TRACE_EXCEPTION), on_clause);
	SET_CALLBACK(handle, monitor_contention, is_traced(TRACE_MONITOR), on_contention);
	SET_CALLBACK(handle, monitor_acquired, is_traced(TRACE_MONITOR), on_acquired);
	SET_CALLBACK(handle, monitor_failed, is_traced(TRACE_MONITOR), on_not_acquired);
	SET_CALLBACK(handle, gc_handle_created, is_traced(TRACE_HANDLE), on_handle_created);
	SET_CALLBACK(handle, gc_handle_deleted, is_traced(TRACE_HANDLE), on_handle_deleted);
	SET_CALLBACK(handle, gc_finalizing, is_traced(TRACE_FINALIZATION), on_finalizers_begin);
	SET_CALLBACK(handle, gc_finalized, is_traced(TRACE_FINALIZATION), on_finalizers_end);
	SET_CALLBACK(handle, gc_finalizing_object, is_traced(TRACE_FINALIZATION), on_finalizer_begin);
	SET_CALLBACK(handle, gc_finalized_object, is_traced(TRACE_FINALIZATION), on_finalizer_end);
}

void events_install(void)
{
	// Only possible now, and the program may turn them on later.
	mono_profiler_enable_allocations();
	mono_profiler_enable_clauses();
	handle = mono_profiler_create(NULL);
	mono_profiler_set_runtime_initialized_callback(handle, on_initialized);
	events_follow_settings();
}
