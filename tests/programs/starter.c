// starter MANNER COUNT PROGRAM [ARGUMENT]...: runs the program that often, in one of the ways to start one.
// With "-- SECONDS" for a program, the child spends that long in this one.
#include <elf.h>
#include <pthread.h>
#include <sched.h>
#include <spawn.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "work.h"

NOINLINE static void stay(const char *seconds)
{
	burn(strtod(seconds, NULL));
	_exit(0);
}

static pid_t start(const char *manner, char **command)
{
	pid_t child = 0;
	if (strcmp(manner, "spawn") == 0) {
		CHECK(posix_spawn(&child, command[0], NULL, NULL, command, environ) == 0);
		return child;
	}
	if (strcmp(manner, "system") == 0)
		exit(system(command[0]) != 0); // NOLINT(cert-env33-c): one of the ways
	if (strcmp(manner, "vfork") == 0)
		child = vfork(); // NOLINT(clang-analyzer-security.insecureAPI.vfork): one of the ways
	else if (strcmp(manner, "clone") == 0)
		child = (pid_t)syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0);
	else
		child = fork();
	if (!child && strcmp(command[0], "--") == 0)
		stay(command[1]);
	if (!child) {
		execv(command[0], command);
		_exit(127);
	}
	return child;
}

static void *run_once(void *command)
{
	int status;
	CHECK(waitpid(start("spawn", command), &status, 0) > 0 && status == 0);
	return NULL;
}

static void *idle(void *unused)
{
	pause();
	return unused;
}

// Opening events for so many threads takes long enough for the children to give samples meanwhile.
static void run_beside_crowd(long count, char **command, const pthread_attr_t *attributes)
{
	pthread_t thread;
	for (int i = 0; i < 1500; i++)
		CHECK(pthread_create(&thread, attributes, idle, NULL) == 0);
	nap(0.3);
	while (count--)
		start("fork", command);
	while (wait(NULL) > 0)
		;
}

int main(int count, char **arguments, char **environment)
{
	if (count == 2) { // "auxv": prints the type of the first entry past the environment
		while (*environment++)
			;
		return printf("%lu\n", ((Elf64_auxv_t *)environment)->a_type) < 0;
	}
	CHECK(count > 3);
	long left = strtol(arguments[2], NULL, 10);
	pthread_attr_t small;
	pthread_t thread;
	CHECK(pthread_attr_init(&small) == 0);
	pthread_attr_setstacksize(&small, 64 << 10);
	if (strcmp(arguments[1], "crowd") == 0)
		run_beside_crowd(left, arguments + 3, &small);
	else if (strcmp(arguments[1], "thread") == 0)
		CHECK(pthread_create(&thread, &small, run_once, arguments + 3) == 0 && pthread_join(thread, NULL) == 0);
	else
		for (int status; left; left--)
			CHECK(waitpid(start(arguments[1], arguments + 3), &status, 0) > 0 && status == 0);
}
