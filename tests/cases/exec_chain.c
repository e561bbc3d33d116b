// build: gcc -O2 -g $SRC -o $OUT
// expect: before_exec 0.30
//
// A launcher: works for 0.7 s, forks ten times with 64 MB in use, then replaces
// itself with an empty environment, as env -i or sudo would. The new image has
// no profiler loaded, so a leftover timer, signal or mask is fatal or visible.
#define _GNU_SOURCE
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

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

char *ballast;

NOINLINE void before_exec(void)
{
	burn(0.7);
}
NOINLINE void after_exec(double seconds)
{
	burn(seconds);
}

static void become(char *role)
{
	char *args[] = {"exec_chain", role, NULL}, *env[] = {NULL};
	execve("/proc/self/exe", args, env);
	_exit(127);
}

static int new_image(int last)
{
	sigset_t mask;
	struct sigaction action;
	after_exec(last ? 0.3 : 0.02);
	sigprocmask(SIG_BLOCK, NULL, &mask);
	sigaction(SIGPROF, NULL, &action);
	if (!sigisemptyset(&mask) || action.sa_handler == SIG_IGN)
		return puts("FAIL: inherited a changed signal mask or disposition"), 1;
	if (last)
		puts("ok");
	return 0;
}

int main(int argc, char **argv)
{
	if (argc > 1)
		return new_image(!strcmp(argv[1], "last"));
	sigset_t none;
	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
	before_exec();
	ballast = memset(malloc(64 << 20), 1, 64 << 20);
	for (int i = 0; i < 10; i++) {
		int status = -1;
		pid_t child = fork();
		if (child == 0)
			become("child");
		if (child < 0 || waitpid(child, &status, 0) != child || status)
			return printf("FAIL: child %d, wait status %#x\n", i, status), 1;
	}
	become("last");
}
