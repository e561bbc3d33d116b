// What `sonde stack` is pointed at. Each scenario prints a line and then stays as it is, or crashes.
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/prctl.h>

#include "scenarios.h"

// Keeps a call from becoming a jump.
#define AFTER_CALL __asm__ volatile("" ::: "memory")

static pthread_mutex_t table_lock = PTHREAD_MUTEX_INITIALIZER, queue_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t has_work = PTHREAD_COND_INITIALIZER;
static volatile bool is_over;

static void say_ready(void)
{
	puts("ready");
	fflush(stdout);
}

static void start(void *(*function)(void *), const char *name, int count)
{
	for (pthread_t thread; count--;) {
		CHECK(pthread_create(&thread, NULL, function, NULL) == 0);
		pthread_setname_np(thread, name);
	}
}

__attribute__((always_inline)) static inline void wait_for_work(void)
{
	pthread_cond_wait(&has_work, &queue_lock); // the line of the wait
}

NOINLINE static void *idle_worker(void *unused)
{
	pthread_mutex_lock(&queue_lock);
	while (!is_over)
		wait_for_work();
	return unused;
}

NOINLINE static void *want_table(void *unused)
{
	pthread_mutex_lock(&table_lock);
	return unused;
}

NOINLINE static void hold_table_and_read(void)
{
	int ends[2];
	CHECK(pipe(ends) == 0);
	pthread_mutex_lock(&table_lock);
	start(want_table, "wants\033[2J", 3);
	say_ready();
	CHECK(read(ends[0], &(char){0}, 1) == 0);
}

static void hundred_threads(void)
{
	start(idle_worker, "worker", 96);
	hold_table_and_read();
}

NOINLINE static void keep_spinning(void)
{
	say_ready();
	while (!is_over)
		;
}

static void spinning_holder(void)
{
	pthread_mutex_lock(&table_lock);
	start(want_table, "wants", 1);
	keep_spinning();
	AFTER_CALL;
}

static void in_kernel(void)
{
	enum { SIZE = 64 << 20 };
	void *bytes = malloc(SIZE);
	int source = open("/dev/urandom", O_RDONLY);
	say_ready();
	while (!is_over)
		CHECK(read(source, bytes, SIZE) == SIZE);
	free(bytes);
}

static void without_first_thread(void)
{
	start(idle_worker, "worker", 1);
	say_ready();
	pthread_exit(NULL);
}

static void undumpable(void)
{
	prctl(PR_SET_DUMPABLE, 0);
	hold_table_and_read();
}

NOINLINE static void called_back(void)
{
	say_ready();
	pause();
	AFTER_CALL;
}

// The library is tests/programs/calls_back.c.
NOINLINE static void through_library(void)
{
	void (*call_back)(void (*)(void)) =
	    (void (*)(void (*)(void)))dlsym(dlopen("./calls_back.so", RTLD_NOW), "call_back");
	CHECK(call_back != NULL);
	call_back(called_back);
	AFTER_CALL;
}

NOINLINE static void *write_to_nowhere(void *unused)
{
	pthread_mutex_lock(&table_lock);
	*(volatile int *)(8 + (uintptr_t)is_over) = 1; // the line of the crash
	return unused;
}

static void segfault(void)
{
	pthread_mutex_lock(&table_lock);
	start(write_to_nowhere, "crashes", 1);
	pthread_mutex_unlock(&table_lock);
	pause();
}

NOINLINE static void call_null(void)
{
	((void (*)(void))(uintptr_t)is_over)(); // NOLINT(clang-analyzer-core.CallAndMessage)
	AFTER_CALL;
}

// NOLINTNEXTLINE(misc-no-recursion): until the stack overflows
NOINLINE static void *recurse(void *outer)
{
	volatile char frame[5000];
	frame[0] = 1;
	if (!is_over)
		recurse((void *)frame);
	AFTER_CALL;
	return outer;
}

static void overflow(void)
{
	recurse(NULL);
}

static void overflow_in_thread(void)
{
	start(recurse, "crashes", 1);
	pause();
}

NOINLINE static void give_up(void)
{
	abort();
}

static void abort_in_handler(void)
{
	signal(SIGSEGV, (void (*)(int))(void *)give_up);
	write_to_nowhere(NULL);
	AFTER_CALL;
}

int main(int count, char **arguments)
{
	static const struct scenario scenarios[] = {SCENARIO(hundred_threads),
	                                            SCENARIO(hold_table_and_read),
	                                            SCENARIO(spinning_holder),
	                                            SCENARIO(in_kernel),
	                                            SCENARIO(without_first_thread),
	                                            SCENARIO(undumpable),
	                                            SCENARIO(through_library),
	                                            SCENARIO(segfault),
	                                            SCENARIO(call_null),
	                                            SCENARIO(overflow),
	                                            SCENARIO(overflow_in_thread),
	                                            SCENARIO(abort_in_handler),
	                                            {0}};
	return run_scenario(scenarios, count > 1 ? arguments[1] : NULL);
}
