// build: gcc -O2 -g -pthread $SRC -o $OUT
// expect: wait_in_nanosleep 0.07
// expect: wait_in_poll 0.07
// expect: wait_in_select 0.07
// expect: wait_in_epoll 0.07
// expect: watch_the_clock 0.35
// mode: wall
//
// The main thread makes four 0.3 s waits that SA_RESTART does not restart; it
// has no signal handlers, so it does not retry. A second thread reads the clock
// (through the PLT and the vDSO) for just as long. Each wait is 1/8 of the
// wall-clock samples, the second thread 1/2.
#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/select.h>
#include <time.h>

#define NOINLINE __attribute__((noipa))

static atomic_int done;
static int failures;

static double now(void)
{
	struct timespec t;
	clock_gettime(CLOCK_MONOTONIC, &t);
	return t.tv_sec + t.tv_nsec * 1e-9;
}

NOINLINE int wait_in_nanosleep(void)
{
	return nanosleep(&(struct timespec){0, 300000000}, NULL) != 0;
}
NOINLINE int wait_in_poll(void)
{
	return poll(NULL, 0, 300) != 0;
}
NOINLINE int wait_in_select(void)
{
	return select(0, NULL, NULL, NULL, &(struct timeval){0, 300000}) != 0;
}

NOINLINE int wait_in_epoll(void)
{
	struct epoll_event event;
	return epoll_wait(epoll_create1(0), &event, 1, 300) != 0;
}

NOINLINE void *watch_the_clock(void *unused)
{
	while (!done)
		now();
	return unused;
}

static void check(const char *name, int (*wait)(void))
{
	double start = now();
	int error = wait() ? errno : 0;
	double took = now() - start;
	if (error || took < 0.299 || took > 1.0) {
		printf("FAIL: %s took %.0f ms of 300 (%s)\n", name, took * 1e3, strerror(error));
		failures++;
	}
}

int main(void)
{
	pthread_t thread;
	pthread_create(&thread, NULL, watch_the_clock, NULL);
	check("nanosleep", wait_in_nanosleep);
	check("poll", wait_in_poll);
	check("select", wait_in_select);
	check("epoll_wait", wait_in_epoll);
	done = 1;
	pthread_join(thread, NULL);
	if (!failures)
		puts("ok");
	return failures != 0;
}
