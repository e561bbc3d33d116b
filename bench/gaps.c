// Reads the clock in a loop, 64 frames deep, and prints the median gap: what one interrupt takes from the
// thread.
#include <stdio.h>
#include <stdlib.h>

#include "base/system/clock.h"
#include "bench/chain.h"

#define WARM_UP (50 * MILLISECOND)
#define DURATION (200 * MILLISECOND)
#define SHORTEST_GAP 700

static uint64_t gaps[100000];
static size_t count;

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

int main(void)
{
	run_chain(watch_the_clock);
	qsort(gaps, count, sizeof *gaps, ascending);
	printf("gap %zu\ncount %zu\n", (size_t)gaps[count / 2], count);
}
