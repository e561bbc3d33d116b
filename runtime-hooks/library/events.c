// Turns a notification into what the profiler takes.
#include "runtime-hooks/library/library.h"
#include "unwind/jit/source_map.h"

enum route {
	TO_LISTENERS_ONLY,
	TO_AGENT,
	// The rest need a collector in the process.
	TO_TRACER,
	AS_DEFINITION,
	AS_EVENT,
	AS_EVENT_WITH_STACK,
};

_Static_assert((int)SONDE_GC_ENDED == GC_END && (int)SONDE_GC_WORLD_STARTED == GC_WORLD_STARTED &&
                   (int)SONDE_NOT_ACQUIRED == MONITOR_FAILED,
               "kinds go into the log as they are");

enum { TRACE_CALLS = 1 << 15 };

static const struct {
	uint8_t route, logged_as;
	uint16_t switches; // of which one must be on; 0 if it is always logged
} routes[SONDE_EVENT_TYPE_COUNT] = {
    [SONDE_RUNTIME_ENDING] = {TO_TRACER},
    [SONDE_THREAD_BEGAN] = {TO_AGENT},
    [SONDE_THREAD_NAMED] = {TO_AGENT},
    [SONDE_DOMAIN_LOADED] = {AS_DEFINITION, EVENT_DOMAIN_LOADED},
    [SONDE_DOMAIN_NAMED] = {AS_DEFINITION, EVENT_DOMAIN_NAMED},
    [SONDE_DOMAIN_UNLOADED] = {AS_EVENT, EVENT_DOMAIN_UNLOADED},
    [SONDE_CONTEXT_LOADED] = {AS_DEFINITION, EVENT_CONTEXT_LOADED},
    [SONDE_CONTEXT_UNLOADED] = {AS_EVENT, EVENT_CONTEXT_UNLOADED},
    [SONDE_ASSEMBLY_LOADED] = {AS_DEFINITION, EVENT_ASSEMBLY_LOADED},
    [SONDE_ASSEMBLY_UNLOADED] = {AS_EVENT, EVENT_ASSEMBLY_UNLOADED},
    // Its unloading is not logged: mprof-report and Mono.Profiler.Log disagree on that event's fields.
    [SONDE_MODULE_LOADED] = {AS_DEFINITION, EVENT_IMAGE_LOADED},
    [SONDE_CLASS_LOADED] = {AS_DEFINITION, EVENT_CLASS},
    [SONDE_VTABLE_LOADED] = {AS_DEFINITION, EVENT_VTABLE},
    [SONDE_METHOD_NAMED] = {AS_DEFINITION, EVENT_METHOD},
    [SONDE_CODE_LOADED] = {TO_AGENT},
    [SONDE_CODE_MOVED] = {TO_AGENT},
    [SONDE_CODE_FREED] = {TO_AGENT},
    [SONDE_CODE_BUFFER] = {AS_EVENT, EVENT_CODE_BUFFER, TRACE_JIT},
    [SONDE_METHOD_ENTERED] = {TO_TRACER, 0, TRACE_CALLS},
    [SONDE_METHOD_LEFT] = {TO_TRACER, 0, TRACE_CALLS},
    [SONDE_METHOD_UNWOUND] = {TO_TRACER, 0, TRACE_CALLS},
    [SONDE_SAMPLE] = {TO_AGENT},
    [SONDE_ALLOCATION] = {AS_EVENT_WITH_STACK, EVENT_ALLOCATION, TRACE_ALLOCATION},
    [SONDE_THROW] = {AS_EVENT_WITH_STACK, EVENT_THROW, TRACE_EXCEPTION},
    [SONDE_MONITOR] = {AS_EVENT_WITH_STACK, EVENT_MONITOR, TRACE_MONITOR},
    [SONDE_HANDLE_CREATED] = {AS_EVENT_WITH_STACK, EVENT_HANDLE_CREATED, TRACE_HANDLE},
    [SONDE_HANDLE_DESTROYED] = {AS_EVENT_WITH_STACK, EVENT_HANDLE_DESTROYED, TRACE_HANDLE},
    [SONDE_CLAUSE] = {AS_EVENT, EVENT_CLAUSE, TRACE_EXCEPTION},
    [SONDE_GC_PHASE] = {AS_EVENT, EVENT_GC_PHASE, TRACE_GC},
    [SONDE_WORLD_STOPPED] = {TO_TRACER},
    [SONDE_WORLD_RESUMING] = {TO_TRACER},
    [SONDE_HEAP_RESIZED] = {AS_EVENT, EVENT_HEAP_RESIZE, TRACE_GC},
    [SONDE_OBJECTS_MOVED] = {AS_EVENT, EVENT_MOVES, TRACE_MOVE},
    [SONDE_FINALIZERS_BEGAN] = {AS_EVENT, EVENT_FINALIZERS_BEGIN, TRACE_FINALIZATION},
    [SONDE_FINALIZERS_ENDED] = {AS_EVENT, EVENT_FINALIZERS_END, TRACE_FINALIZATION},
    [SONDE_FINALIZER_BEGAN] = {AS_EVENT, EVENT_FINALIZER_BEGIN, TRACE_FINALIZATION},
    [SONDE_FINALIZER_ENDED] = {AS_EVENT, EVENT_FINALIZER_END, TRACE_FINALIZATION},
    [SONDE_HEAPSHOT_BEGAN] = {AS_EVENT, EVENT_HEAPSHOT_BEGIN},
    [SONDE_HEAPSHOT_ENDED] = {AS_EVENT, EVENT_HEAPSHOT_END},
    [SONDE_HEAP_OBJECT] = {TO_TRACER},
    [SONDE_ROOTS] = {AS_EVENT, EVENT_ROOTS, TRACE_ROOT},
    [SONDE_ROOT_RANGE_ADDED] = {AS_EVENT, EVENT_ROOT_RANGE_ADDED},
    [SONDE_ROOT_RANGE_REMOVED] = {AS_EVENT, EVENT_ROOT_RANGE_REMOVED},
};

void events_follow_profile(void)
{
	const struct notifier *running = notifier;
	const struct trace_settings *settings = running && running->tracer ? running->tracer->settings : NULL;
	unsigned switches = settings ? settings->switches | (settings->logs_calls ? TRACE_CALLS : 0) : 0;
	uint64_t events = 0;
	for (unsigned type = 0; type < SONDE_EVENT_TYPE_COUNT && running; type++) {
		bool is_on = settings && (!routes[type].switches || (routes[type].switches & switches));
		if (routes[type].route == TO_AGENT || (routes[type].route >= TO_TRACER && is_on))
			events |= SONDE_EVENT_BIT(type);
	}
	listeners_set_profile_events(events);
}

static void log_code(const struct notifier *to, const struct sonde_code *given)
{
	_Static_assert(sizeof(struct sonde_unwind_row) == sizeof(struct unwind_row), "one stands for the other");
	static const enum frame_style styles[] = {FRAMES_UNKNOWN, FRAMES_OF_MONO, FRAMES_FP_AT_CALLS};
	struct sonde_code code = {0};
	struct source_map_builder builder = {0};
	if (given)
		memcpy(&code, given, min_u64(given->size, sizeof code));
	for (size_t i = 0; i < code.line_count; i++)
		source_map_add(
		    &builder, code.lines[i].offset,
		    &(struct source_place){"", code.lines[i].file ? code.lines[i].file : "", code.lines[i].line}, 1);
	bytes_t lines = code.line_count ? source_map_finish(&builder) : (bytes_t){0};
	if (code.start && code.length)
		to->code_loaded(&(struct generated_code){
		    (uintptr_t)code.start, code.length, code.name ? code.name : MARKER_UNKNOWN,
		    code.flags & SONDE_CODE_STUB, styles[code.frames < COUNT_OF(styles) ? code.frames : 0],
		    (unsigned)code.pushed, code.start, lines.items, lines.count, code.method,
		    code.flags & SONDE_CODE_HIDDEN, (const void *)code.rows, code.row_count});
	array_free(&lines);
}

static void pass_to_agent(const struct notifier *to, const struct sonde_event *event)
{
	switch (event->type) {
	case SONDE_THREAD_BEGAN: to->thread_began(); break;
	case SONDE_THREAD_NAMED: to->thread_named(event->id, event->name); break;
	case SONDE_CODE_LOADED: log_code(to, event->code); break;
	case SONDE_CODE_MOVED: to->code_moved(event->id, event->object); break;
	case SONDE_CODE_FREED: to->code_unloaded((const void *)event->id, event->amount); break;
	default: to->own_sample(event->list, event->count, event->amount);
	}
}

static void pass_to_tracer(const struct tracer *tracer, const struct sonde_event *event)
{
	switch (event->type) {
	case SONDE_METHOD_ENTERED: tracer->enter(event->method); break;
	case SONDE_METHOD_LEFT:
	case SONDE_METHOD_UNWOUND: tracer->leave(event->method, event->type == SONDE_METHOD_UNWOUND); break;
	case SONDE_HEAP_OBJECT:
		tracer->heap_object(&(struct heap_object_report){event->object, event->id, event->amount,
		                                                 event->generation, event->count, event->offsets,
		                                                 event->list});
		break;
	case SONDE_RUNTIME_ENDING:
		if (event->detail)
			tracer->event(&(struct runtime_event){EVENT_AOT_ID, .text = event->detail});
		break;
	default: tracer->change_world(event->type == SONDE_WORLD_STOPPED);
	}
}

void events_log(const struct notifier *to, const struct sonde_event *event)
{
	const struct tracer *tracer = to->tracer;
	enum route route = routes[event->type].route;
	if (route == TO_AGENT) {
		pass_to_agent(to, event);
	} else if (route == TO_TRACER) {
		pass_to_tracer(tracer, event);
	} else {
		// With calls in the log, a reader has the stack from those.
		bool has_stack =
		    route == AS_EVENT_WITH_STACK && !tracer->settings->logs_calls && tracer->settings->frames > 0;
		bool has_list = event->list && (has_stack || route == AS_EVENT);
		(route == AS_DEFINITION ? tracer->define : tracer->event)(&(struct runtime_event){
		    routes[event->type].logged_as, (uint8_t)event->kind, (uint8_t)event->generation, has_stack,
		    has_list ? (uint32_t)event->count : 0, 0, event->method, event->object, event->id, event->amount,
		    event->parent, event->domain, event->index, event->name, event->detail,
		    has_list ? event->list : NULL});
	}
}
