// What a runtime reports besides samples. Hooks, the collector, both dialects and the readers all pass it on in
// this one shape. layouts.c says which fields each type has.
#pragma once

#include "base/common.h"

enum event_type {
	// These define what other events refer to, and reach the log ahead of them.
	EVENT_METHOD,          // method, id: its code or 0, size, text
	EVENT_CLASS,           // id, parent: its image, text
	EVENT_VTABLE,          // id, domain, parent: its class
	EVENT_IMAGE_LOADED,    // id, text: its path, detail: its MVID
	EVENT_ASSEMBLY_LOADED, // id, parent: its image, text
	EVENT_DOMAIN_LOADED,   // id
	EVENT_DOMAIN_NAMED,    // id, text
	EVENT_CONTEXT_LOADED,  // id, domain
	EVENT_THREAD_BEGAN,    // id
	EVENT_THREAD_NAMED,    // id, text
	EVENT_NATIVE_SYMBOL,   // id: its address, size, text
	EVENT_NATIVE_BINARY,   // id: its address, index: its file offset, size, text
	EVENT_COUNTER,         // index, parent: its section, detail: a user's section, text, kind, size: traits
	EVENT_COUNTER_VALUE,   // index, kind, size: the value's bits or text, parent: the value before
	LAST_DEFINITION = EVENT_COUNTER_VALUE,

	EVENT_IMAGE_UNLOADED,
	EVENT_ASSEMBLY_UNLOADED,
	EVENT_DOMAIN_UNLOADED,
	EVENT_CONTEXT_UNLOADED,
	EVENT_THREAD_ENDED,
	EVENT_CODE_BUFFER, // kind, id: its address, size, text
	EVENT_ENTER,       // method
	EVENT_LEAVE,
	EVENT_LEAVE_BY_EXCEPTION,
	EVENT_ALLOCATION,       // id: its vtable, object, size
	EVENT_THROW,            // object
	EVENT_CLAUSE,           // kind, index, method, object
	EVENT_MONITOR,          // kind, object
	EVENT_GC_PHASE,         // kind, generation
	EVENT_HEAP_RESIZE,      // size
	EVENT_MOVES,            // list: old and new addresses in turn
	EVENT_HANDLE_CREATED,   // kind, index, object
	EVENT_HANDLE_DESTROYED, // kind, index
	EVENT_FINALIZERS_BEGIN,
	EVENT_FINALIZERS_END,
	EVENT_FINALIZER_BEGIN, // object
	EVENT_FINALIZER_END,
	EVENT_HEAPSHOT_BEGIN,
	EVENT_HEAPSHOT_END,
	EVENT_HEAP_OBJECT,      // object, id: its vtable, size or 0 if continued, generation, list: offset, target
	EVENT_ROOTS,            // list: slot and object in turn. In old logs, flags stand in for the slot
	EVENT_ROOT_RANGE_ADDED, // id: its start, size, kind, parent: its key, text
	EVENT_ROOT_RANGE_REMOVED, // id
	EVENT_HIT,                // id: its thread, kind, list: `index` addresses, then methods from the innermost
	EVENT_SYNC,               // kind
	EVENT_AOT_ID,             // text
	EVENT_COVERAGE,           // in old logs; no field is kept
	EVENT_TYPE_COUNT
};

struct runtime_event {
	uint8_t type, kind, generation;
	bool has_stack; // then `list` holds its methods, outermost first
	uint32_t count; // of `list`
	uint64_t time, method;
	uint64_t object, id, size, parent, domain, index;
	const char *text, *detail;
	const uint64_t *list;
};

// The values of `kind`. The numbers are Mono's.
enum gc_phase {
	GC_START = 0,
	GC_END = 5,
	GC_STOPPING_WORLD,
	GC_WORLD_STOPPED,
	GC_STARTING_WORLD,
	GC_WORLD_STARTED,
	GC_STOPPING_WORLD_LOCKED,
};
enum { MONITOR_CONTENDED = 1, MONITOR_ACQUIRED, MONITOR_FAILED };
enum { CLAUSE_CATCH, CLAUSE_FILTER, CLAUSE_FINALLY, CLAUSE_FAULT = 4, CLAUSE_KINDS };
enum { HANDLE_KINDS = 4 };
enum { CODE_BUFFER_NAMED = 5 };
enum sync_kind { SYNC_PERIODIC, SYNC_WORLD_STOP, SYNC_WORLD_START };
enum { ROOT_STACK = 1, ROOT_STATIC = 3, ROOT_CONTEXT_STATIC = 5, ROOT_DOMAIN = 9 };

enum counter_type {
	COUNTER_INT32,
	COUNTER_UINT32,
	COUNTER_WORD,
	COUNTER_INT64,
	COUNTER_UINT64,
	COUNTER_DOUBLE,
	COUNTER_STRING,
	COUNTER_INTERVAL, // microseconds
	COUNTER_TYPE_COUNT
};

// A counter's traits are a unit and a variance.
enum {
	UNIT_BYTES = 1 << 24,
	UNIT_TIME = 2 << 24,
	UNIT_COUNT = 3 << 24,
	UNIT_PERCENTAGE = 4 << 24,
	UNIT_MASK = 0xf << 24,
	VARIANCE_MONOTONIC = 1 << 28,
	VARIANCE_CONSTANT = 1 << 29,
	VARIANCE_VARIABLE = 1 << 30,
};
enum { NS_PER_TIME_UNIT = 100 };

enum {
	SECTION_OF_USER = 0x8000,
	SECTION_OF_PROFILER = 0x10000,
	// An .mlpd log uses the indexes below this for sonde's own totals and notes.
	FIRST_COUNTER_INDEX = 1000,
};

// Mono's format has no room for more on a contention, so a native symbol with this prefix and the object's
// class comes just before it. Its address is one of the monitor's that never changes, and its size the holder's
// thread, or 0. No sample hits it, so mprof-report does not show it.
#define MONITOR_SYMBOL_PREFIX "sonde monitor: "

// The ids of methods that events define start here, above those that .mlpd makes up for a sample's frames.
#define FIRST_METHOD_ID (UINT64_C(1) << 32)
