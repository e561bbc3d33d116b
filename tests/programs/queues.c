// Threads that sleep until another has something for them.
#include <pthread.h>

#include "scenarios.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t first_condition = PTHREAD_COND_INITIALIZER, second_condition = PTHREAD_COND_INITIALIZER;
static int items, jobs;

static void start(int count, void *(*run)(void *))
{
	pthread_t thread;
	pthread_attr_t attributes;
	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, 256 << 10);
	for (int i = 0; i < count; i++)
		CHECK(pthread_create(&thread, &attributes, run, NULL) == 0);
}

NOINLINE static void queue_push(void)
{
	pthread_mutex_lock(&lock);
	while (items == 4)
		pthread_cond_wait(&first_condition, &lock);
	items++;
	pthread_mutex_unlock(&lock);
	NO_TAIL_CALL();
}

NOINLINE static void next_job(void)
{
	pthread_mutex_lock(&lock);
	while (!jobs)
		pthread_cond_wait(&second_condition, &lock);
	jobs--;
	pthread_mutex_unlock(&lock);
	NO_TAIL_CALL();
}

static void *parse(void *unused)
{
	for (;; burn(0.002))
		queue_push();
	return unused;
}

static void *compute(void *unused)
{
	for (;; burn(0.002))
		next_job();
	return unused;
}

// The main thread is too slow both for those that fill its queue and for those that it gives jobs.
static void slow_middle(void)
{
	start(6, parse);
	start(6, compute);
	for (int i = 0; i < 40; i++) {
		burn(0.01);
		pthread_mutex_lock(&lock);
		items -= items > 0;
		jobs++;
		pthread_cond_signal(&first_condition);
		pthread_cond_signal(&second_condition);
		pthread_mutex_unlock(&lock);
	}
}

static _Atomic long brief_microseconds;

NOINLINE static void brief_wait(void)
{
	double began = wall_seconds();
	nap(0.04);
	brief_microseconds += (long)((wall_seconds() - began) * 1e6);
}

static void *serve(void *unused)
{
	for (;; brief_wait())
		next_job();
	return unused;
}

// Each job wakes a thread that has slept for long, which at once waits again.
static void large_pool(void)
{
	start(300, serve);
	nap(0.9);
	for (int i = 0; i < 10; i++) {
		pthread_mutex_lock(&lock);
		jobs++;
		pthread_cond_signal(&second_condition);
		pthread_mutex_unlock(&lock);
		nap(0.11);
	}
	printf("brief_wait %f\n", (double)brief_microseconds * 1e-6);
}

int main(int count, char **arguments)
{
	static const struct scenario scenarios[] = {SCENARIO(slow_middle), SCENARIO(large_pool), {0}};
	return run_scenario(scenarios, count > 1 ? arguments[1] : NULL);
}
