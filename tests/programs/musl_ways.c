// What musl does in its own way: its three signals, its small stacks, and its loader.
#include <aio.h>
#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>

#include "scenarios.h"

enum { THREADS = 3 };

static _Atomic int is_done;
static sem_t fired;

// So large that musl keeps it, and the thread's descriptor, outside a stack that the program gives.
static _Thread_local volatile char local_data[4096];

static void *checkpoint_thread(void *unused)
{
	local_data[0] = 1;
	checkpoint();
	return unused;
}

static void in_thread(const pthread_attr_t *attributes)
{
	pthread_t thread;
	CHECK(pthread_create(&thread, attributes, checkpoint_thread, NULL) == 0 && pthread_join(thread, NULL) == 0);
}

// musl's own, one just above a guard page, and one just below.
static void has_the_smallest_stacks(void)
{
	enum { GUARD = 64 << 10 };
	pthread_attr_t attributes;
	char *memory = mmap(NULL, 3 * GUARD, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	CHECK(mprotect(memory + GUARD, GUARD, PROT_READ | PROT_WRITE) == 0);
	pthread_attr_init(&attributes);
	CHECK(pthread_attr_setstacksize(&attributes, PTHREAD_STACK_MIN) == 0);
	in_thread(&attributes);
	CHECK(pthread_attr_setstack(&attributes, memory + GUARD, PTHREAD_STACK_MIN) == 0);
	in_thread(&attributes);
	CHECK(pthread_attr_setstack(&attributes, memory + 2 * GUARD - PTHREAD_STACK_MIN, PTHREAD_STACK_MIN) == 0);
	in_thread(&attributes);
}

static void *nap_until_done(void *unused)
{
	while (!is_done)
		nap(0.0001);
	return unused;
}

// musl signals every thread for this, and then leaves that signal ignored.
static void changes_its_group_among_threads(void)
{
	pthread_t threads[THREADS];
	for (int i = 0; i < THREADS; i++)
		CHECK(pthread_create(&threads[i], NULL, nap_until_done, NULL) == 0);
	for (int round = 0; round < 20; round++) {
		burn(0.001);
		CHECK(setgid(getgid()) == 0);
	}
	is_done = 1;
	for (int i = 0; i < THREADS; i++)
		CHECK(pthread_join(threads[i], NULL) == 0);
	checkpoint();
	checkpoint();
}

static void on_timer(union sigval value)
{
	sem_post(value.sival_ptr);
}

// musl resets the signal of such timers.
static void has_a_timer_with_a_thread(void)
{
	timer_t timer;
	struct sigevent event = {
	    .sigev_notify = SIGEV_THREAD, .sigev_notify_function = on_timer, .sigev_value.sival_ptr = &fired};
	CHECK(sem_init(&fired, 0, 0) == 0 && timer_create(CLOCK_MONOTONIC, &event, &timer) == 0);
	CHECK(timer_settime(timer, 0, &(struct itimerspec){{0, 2000000}, {0, 2000000}}, NULL) == 0);
	checkpoint();
	CHECK(sem_wait(&fired) == 0 && sem_wait(&fired) == 0 && timer_delete(timer) == 0);
	checkpoint();
}

static void *wait_for_cancellation(void *way)
{
	if (way == (void *)1)
		pthread_setcanceltype(PTHREAD_CANCEL_ASYNCHRONOUS, NULL); // NOLINT(cert-pos47-c): one of the ways
	for (;;) {
		spin(100000);
		if (way == (void *)2)
			pause();
		else if (!way)
			pthread_testcancel();
	}
}

static void cancels_threads(void)
{
	for (long i = 0; i < 30; i++) {
		pthread_t thread;
		void *result = NULL;
		CHECK(pthread_create(&thread, NULL, wait_for_cancellation, (void *)(i % 3)) == 0);
		nap(0.001);
		CHECK(pthread_cancel(thread) == 0 && pthread_join(thread, &result) == 0 && result == PTHREAD_CANCELED);
	}
	checkpoint();
	checkpoint();
}

// musl calls its own pthread_cancel for this.
static void cancels_asynchronous_input(void)
{
	int ends[2];
	char byte;
	CHECK(pipe(ends) == 0);
	struct aiocb request = {.aio_fildes = ends[0], .aio_buf = &byte, .aio_nbytes = 1};
	request.aio_sigevent.sigev_notify = SIGEV_NONE;
	CHECK(aio_read(&request) == 0 && aio_cancel(ends[0], &request) == AIO_CANCELED);
	in_thread(NULL);
	checkpoint();
}

static void blocks_every_bit(void)
{
	sigset_t all;
	memset(&all, 0xff, sizeof all);
	CHECK(sigprocmask(SIG_SETMASK, &all, NULL) == 0);
	checkpoint();
	in_thread(NULL);
}

static void finds_only_what_musl_has(void)
{
	CHECK(!dlerror() && !dlsym(RTLD_DEFAULT, "swapcontext") && !dlsym(RTLD_DEFAULT, "dlmopen"));
	CHECK(dlsym(RTLD_NEXT, "poll") == dlsym(RTLD_DEFAULT, "poll"));
	checkpoint();
	checkpoint();
}

int main(int count, char **arguments)
{
	static const struct scenario scenarios[] = {
	    SCENARIO(has_the_smallest_stacks),    SCENARIO(changes_its_group_among_threads),
	    SCENARIO(has_a_timer_with_a_thread),  SCENARIO(cancels_threads),
	    SCENARIO(cancels_asynchronous_input), SCENARIO(blocks_every_bit),
	    SCENARIO(finds_only_what_musl_has),   {0},
	};
	return run_scenario(scenarios, count > 1 ? arguments[1] : NULL);
}
