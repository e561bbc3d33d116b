// Something to attach to. It says "ready", and runs until its stdin ends; then it says how its waits fared.
// Usage: attached threads | orphans | deep FRAMES BYTES | two_callers MICROSECONDS
#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <string.h>
#include <unistd.h>

#include "work.h"

static atomic_bool is_over;
static atomic_int interruptions;
static size_t frame_size;

static void say_ready(void)
{
	CHECK(puts("ready") >= 0 && fflush(stdout) == 0);
}

NOINLINE static void *early_thread(void *unused)
{
	while (!is_over)
		burn(0.001);
	return unused;
}

NOINLINE static void *late_thread(void *unused)
{
	burn(0.02);
	return unused;
}

NOINLINE static void *starts_threads(void *unused)
{
	for (pthread_t thread; !is_over; interruptions += poll(NULL, 0, 20) < 0)
		CHECK(pthread_create(&thread, NULL, late_thread, NULL) == 0 && pthread_join(thread, NULL) == 0);
	return unused;
}

NOINLINE static void *waits_for_end(void *unused)
{
	while (read(STDIN_FILENO, &(char){0}, 1))
		interruptions += errno == EINTR;
	is_over = true;
	return unused;
}

// NOLINTNEXTLINE(misc-no-recursion)
NOINLINE static void descend(long frames, void *(*leaf)(void *))
{
	volatile char room[frame_size];
	room[0] = 0;
	if (frames > 1)
		descend(frames - 1, leaf);
	else
		leaf(NULL);
	room[0]++;
}

static double leaf_time;

#define CALLER(name) \
	NOINLINE static void *leaf_of_##name(void *unused) \
	{ \
		for (double end = wall_seconds() + leaf_time; wall_seconds() < end;) \
			spin(2000); \
		return unused; \
	} \
	NOINLINE static void caller_##name(void) \
	{ \
		descend(100, leaf_of_##name); \
		NO_TAIL_CALL(); \
	}

// Their stacks differ only at the two ends.
CALLER(a)
CALLER(b)

int main(int count, char **arguments)
{
	pthread_t threads[2];
	CHECK(count > 1 && pthread_create(&threads[0], NULL, waits_for_end, NULL) == 0);
	if (strcmp(arguments[1], "threads") == 0) {
		CHECK(pthread_create(&threads[1], NULL, starts_threads, NULL) == 0);
		say_ready();
		early_thread(NULL);
	} else if (strcmp(arguments[1], "orphans") == 0) {
		CHECK(pthread_create(&threads[1], NULL, early_thread, NULL) == 0);
		say_ready();
		pthread_exit(NULL);
	} else if (strcmp(arguments[1], "deep") == 0 && count > 3) {
		frame_size = strtoul(arguments[3], NULL, 10);
		say_ready();
		descend(strtol(arguments[2], NULL, 10), early_thread);
	} else if (count > 2) {
		frame_size = 2000;
		leaf_time = strtod(arguments[2], NULL) / 1e6;
		// Grows the stack past the leaves' frames: nothing is copied while the stack pointer is below its end.
		descend(110, late_thread);
		for (say_ready(); !is_over; caller_b())
			caller_a();
	}
	printf("interruptions %d\n", interruptions);
	return 0;
}
