// build: gcc -O2 -g -pthread $SRC -o $OUT
// expect: brief_task 0.30
// expect: steady_task 0.30
//
// 1500 threads, four at a time, use about 0.5 ms of CPU each: less than one
// sampling period. The main thread then uses as much as they did together.
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <time.h>

#define NOINLINE __attribute__((noipa))

static double cpu_seconds(void)
{
	struct timespec t;
	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &t);
	return t.tv_sec + t.tv_nsec * 1e-9;
}

// Spends this much of the thread's CPU time in the calling function.
static inline __attribute__((always_inline)) void burn(double seconds)
{
	double end = cpu_seconds() + seconds;
	while (cpu_seconds() < end)
		for (int i = 0; i < 200000; i++)
			__asm__ volatile("");
}

static atomic_long finished, microseconds;

NOINLINE void *brief_task(void *unused)
{
	double start = cpu_seconds();
	burn(0.00045);
	microseconds += (long)((cpu_seconds() - start) * 1e6);
	finished++;
	return unused;
}

NOINLINE void steady_task(double seconds)
{
	burn(seconds);
}

int main(void)
{
	for (int batch = 0; batch < 375; batch++) {
		pthread_t threads[4];
		for (int i = 0; i < 4; i++)
			if (pthread_create(&threads[i], NULL, brief_task, NULL))
				return puts("FAIL: pthread_create"), 1;
		for (int i = 0; i < 4; i++)
			pthread_join(threads[i], NULL);
	}
	steady_task(microseconds * 1e-6);
	if (finished != 1500)
		return puts("FAIL: a thread did not finish"), 1;
	puts("ok");
}
