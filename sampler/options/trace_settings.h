// Which of a runtime's events are logged. The program may change the atomic fields as it runs.
#pragma once

#include <stdatomic.h>

#include "base/options/option_items.h"

enum trace_switch {
	TRACE_EXCEPTION = 1 << 0,
	TRACE_MONITOR = 1 << 1,
	TRACE_GC = 1 << 2,
	TRACE_ALLOCATION = 1 << 3,
	TRACE_MOVE = 1 << 4,
	TRACE_ROOT = 1 << 5,
	TRACE_HANDLE = 1 << 6,
	TRACE_FINALIZATION = 1 << 7,
	TRACE_COUNTER = 1 << 8,
	TRACE_JIT = 1 << 9,
};

// The numbers are those of Mono.Profiler.Log.LogHeapshotMode.
enum heapshot_mode {
	HEAPSHOT_NONE,
	HEAPSHOT_EVERY_MAJOR,
	HEAPSHOT_ON_DEMAND,
	HEAPSHOT_BY_TIME,
	HEAPSHOT_BY_COUNT
};

enum { MOST_EVENT_FRAMES = 8192, DEFAULT_CONTENTION_FRAMES = 2048 };

struct trace_settings {
	_Atomic unsigned switches;
	_Atomic int frames, call_depth;
	_Atomic int heapshot_mode, heapshot_milliseconds, heapshot_collections;
	_Atomic bool has_frame_limit; // `frames` is not the default
	bool logs_calls, has_heapshot_at_shutdown;
	bool has_defaults; // then roots are logged at every collection, and not only in heapshots
	char *callspec;    // NULL for all methods
	unsigned turned_off;
};

#define TRACE_OPTION_NAMES \
	"exception monitor gc gcalloc gcmove gcroot gchandle finalization counter jit alloc legacy calls " \
	"callspec " \
	"calldepth heapshot heapshot-on-shutdown nodefaults"

// A thread that is about to wait for a lock has time for its whole stack.
static inline size_t trace_frame_limit(const struct trace_settings *settings, bool is_contention)
{
	return is_contention && !settings->has_frame_limit ? DEFAULT_CONTENTION_FRAMES : (size_t)settings->frames;
}

struct trace_settings trace_settings_default(void);
// Give it every item. Says whether the item was one of its own.
bool trace_settings_take(struct trace_settings *settings, const struct option_item *item);
