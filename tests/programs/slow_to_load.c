// slow_to_load [exec|spawn|fork COUNT PROGRAM]: keeps the dynamic loader busy for LOAD_MICROSECONDS, and then
// works, or starts a program. Prints its CPU time at the start and the end of that.
#include <inttypes.h>
#include <spawn.h>
#include <string.h>
#include <sys/wait.h>

#include "base/cpu/raw_syscall.h"
#include "work.h"

#ifndef LOAD_MICROSECONDS
#define LOAD_MICROSECONDS 0
#endif

static uint64_t loading_began, loading_ended;

static void do_nothing(void)
{
}

// The loader calls this while it relocates, when libc cannot be used yet.
__attribute__((used, no_stack_protector)) static void (*resolve_slowly(void))(void)
{
	loading_began = loading_ended = raw_clock_read(CLOCK_THREAD_CPUTIME_ID);
	while (loading_ended - loading_began < LOAD_MICROSECONDS * MICROSECOND) {
		for (volatile int i = 0; i < 20000; i++)
			;
		loading_ended = raw_clock_read(CLOCK_THREAD_CPUTIME_ID);
	}
	return do_nothing;
}

static void resolved(void) __attribute__((ifunc("resolve_slowly")));

NOINLINE static void work(void)
{
	burn(0.1);
}

int main(int count, char **arguments)
{
	resolved();
	printf("%" PRIu64 " %" PRIu64 "\n", loading_began, loading_ended);
	fflush(stdout);
	if (count < 4)
		return 0;
	work();
	if (strcmp(arguments[1], "exec") == 0)
		execv(arguments[3], arguments + 3);
	for (long left = strtol(arguments[2], NULL, 10); left > 0; left--) {
		pid_t child;
		if (strcmp(arguments[1], "spawn") == 0)
			CHECK(posix_spawn(&child, arguments[3], NULL, NULL, arguments + 3, environ) == 0);
		else if ((child = fork()) == 0)
			_exit(execv(arguments[3], arguments + 3));
		CHECK(waitpid(child, NULL, 0) == child);
	}
}
