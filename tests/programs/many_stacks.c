// Hardly ever has the same stack twice, 150 frames deep, beside a thread that sleeps.
#include <pthread.h>
#include <unistd.h>

#include "work.h"

static unsigned seed = 1;

NOINLINE static void turn_right(int depth);

NOINLINE static void turn_left(int depth)
{
	depth ? (rand_r(&seed) & 256 ? turn_left : turn_right)(depth - 1) : spin(500000);
	NO_TAIL_CALL();
}

NOINLINE static void turn_right(int depth)
{
	turn_left(depth);
	NO_TAIL_CALL();
}

NOINLINE static void wander(void)
{
	while (cpu_seconds() < 1.1)
		turn_left(100);
}

NOINLINE static void *only_sleep(void *unused)
{
	pause();
	return unused;
}

int main(void)
{
	pthread_t thread;
	double start = wall_seconds();
	CHECK(pthread_create(&thread, NULL, only_sleep, NULL) == 0);
	wander();
	printf("elapsed %f\n", wall_seconds() - start);
}
