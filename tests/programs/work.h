// Spending a known amount of time in a known function.
#pragma once

#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#ifdef __clang__
#define NOINLINE __attribute__((noinline))
#else
#define NOINLINE __attribute__((noipa))
#endif
#define INLINE static inline __attribute__((always_inline))

#define CHECK(condition) \
	((condition) ? (void)0 \
	             : (printf("FAIL: line %d: %s\n", __LINE__, #condition), (void)fflush(stdout), _Exit(1)))

// Keeps the call before it from becoming a jump.
#define NO_TAIL_CALL() __asm__ volatile("")

static inline double seconds_on(clockid_t clock)
{
	struct timespec time;
	clock_gettime(clock, &time);
	return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

static inline double cpu_seconds(void)
{
	return seconds_on(CLOCK_THREAD_CPUTIME_ID);
}

static inline double wall_seconds(void)
{
	return seconds_on(CLOCK_MONOTONIC);
}

INLINE void spin(int rounds)
{
	for (int i = 0; i < rounds; i++)
		__asm__ volatile("");
}

// Between two readings of the clock. An emulator needs fewer, or a brief burn would overshoot.
#ifndef BURN_ROUNDS
#define BURN_ROUNDS 200000
#endif

// Spends this much of the thread's CPU time in the calling function. A hypervisor can stop a CPU for tens of
// milliseconds and still let that clock run. Nothing can sample such a gap, so it does not count.
INLINE void burn(double seconds)
{
	for (double last = cpu_seconds(); seconds > 0;) {
		spin(BURN_ROUNDS);
		double now = cpu_seconds();
		seconds -= now - last < 0.005 ? now - last : 0;
		last = now;
	}
}

static inline void nap(double seconds)
{
	long nanoseconds = (long)(seconds * 1e9);
	struct timespec time = {nanoseconds / 1000000000, nanoseconds % 1000000000};
	nanosleep(&time, NULL);
}
