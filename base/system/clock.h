#pragma once

#include <time.h>

#include "base/common.h"

static inline uint64_t timespec_to_ns(struct timespec time)
{
	return (uint64_t)time.tv_sec * SECOND + (uint64_t)time.tv_nsec;
}

static inline struct timespec ns_to_timespec(uint64_t ns)
{
	return (struct timespec){(time_t)(ns / SECOND), (long)(ns % SECOND)};
}

// Gives 0 if the clock cannot be read, as when its process is gone.
static inline uint64_t clock_read(clockid_t clock)
{
	struct timespec time;
	return clock_gettime(clock, &time) ? 0 : timespec_to_ns(time);
}

static inline uint64_t clock_now(void)
{
	return clock_read(CLOCK_MONOTONIC);
}
