// perf's task clock, set up to signal a thread each time it has used a period of CPU time.
#pragma once

#include "base/common.h"

// Most precise first. SIGTRAP is the program's and its debugger's too, so sigtrap is not the default.
// docs/how-it-works.md says why there is no "kernel too, by F_SETSIG".
enum clock_source {
	CLOCK_PERF_ALL,        // user and kernel time, by sigtrap
	CLOCK_PERF_USER,       // user time, by sigtrap
	CLOCK_PERF_USER_SIGIO, // user time, by F_SETSIG
	CLOCK_TIMERS,          // no perf_event: thread CPU timers, which fire on the kernel's tick
	CLOCK_SOURCE_COUNT
};

static inline bool clock_uses_sigtrap(enum clock_source source)
{
	return source <= CLOCK_PERF_USER;
}

// Opens a disabled event, and returns its descriptor or a negative errno. With sigtrap, each signal carries the
// cookie. Safe in a signal handler.
int task_clock_open(enum clock_source source, int tid, uint64_t period, int signal, uint64_t cookie);
