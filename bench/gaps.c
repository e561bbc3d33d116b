// Reads the clock in a loop, 64 frames deep, and prints the median gap: what one interrupt takes from the
// thread. With an argument it sets up the floor, an empty handler on a CLOCK_MONOTONIC timer at 1000 Hz.
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/system/clock.h"
#include "bench/chain.h"

#define WARM_UP (50 * MILLISECOND)
#define DURATION (200 * MILLISECOND)
#define SHORTEST_GAP 700

static uint64_t gaps[100000];
static size_t count;

static void do_nothing(UNUSED int signal)
{
}

static void watch_the_clock(void)
{
	uint64_t start = clock_now() + WARM_UP;
	for (uint64_t last = clock_now(), now; last < start + DURATION && count < COUNT_OF(gaps); last = now) {
		now = clock_now();
		if (now - last > SHORTEST_GAP && last > start)
			gaps[count++] = now - last;
	}
}

static int ascending(const void *a, const void *b)
{
	return compare_u64(*(const uint64_t *)a, *(const uint64_t *)b);
}

int main(int argument_count, UNUSED char **arguments)
{
	if (argument_count > 1) {
		timer_t timer;
		signal(SIGALRM, do_nothing);
		timer_create(CLOCK_MONOTONIC, NULL, &timer);
		timer_settime(timer, 0, &(struct itimerspec){ns_to_timespec(MILLISECOND), ns_to_timespec(MILLISECOND)},
		              NULL);
	}
	run_chain(watch_the_clock);
	qsort(gaps, count, sizeof *gaps, ascending);
	printf("gap %zu\ncount %zu\n", (size_t)gaps[count / 2], count);
}
