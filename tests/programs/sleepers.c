// sleepers THREADS SECONDS [relay]: that many threads wait throughout, while the main one computes. With
// "relay", one more goes straight from one long sleep to another. Prints the CPU time of the main thread and of
// the whole process.
#include <pthread.h>
#include <unistd.h>

#include "work.h"

static pthread_mutex_t never = PTHREAD_MUTEX_INITIALIZER;

NOINLINE static void *wait_forever(void *unused)
{
	pthread_mutex_lock(&never);
	return unused;
}

NOINLINE static void keep_busy(double seconds)
{
	burn(seconds);
}

static double relay_time;

NOINLINE static void first_sleep(void)
{
	nap(1.3);
	relay_time = wall_seconds();
}

NOINLINE static void second_sleep(void)
{
	pause();
	NO_TAIL_CALL();
}

static void *relay(void *unused)
{
	first_sleep();
	second_sleep();
	return unused;
}

int main(int count, char **arguments)
{
	pthread_attr_t attributes;
	pthread_t thread;
	CHECK(count >= 3);
	pthread_mutex_lock(&never);
	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, 256 << 10);
	for (long i = strtol(arguments[1], NULL, 10); i > 0; i--)
		CHECK(pthread_create(&thread, &attributes, wait_forever, NULL) == 0);
	CHECK(count == 3 || pthread_create(&thread, &attributes, relay, NULL) == 0);
	keep_busy(strtod(arguments[2], NULL));
	if (count > 3)
		printf("first_sleep 1.3\nsecond_sleep %f\n", wall_seconds() - relay_time);
	printf("busy %f\nprocess %f\n", cpu_seconds(), seconds_on(CLOCK_PROCESS_CPUTIME_ID));
}
