// starter MANNER COUNT PROGRAM [ARGUMENT]...: runs the program that often, in one of the ways to start one.
// With "-- SECONDS" for a program, the child spends that long in this one.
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

int main(int count, char **arguments)
{
	CHECK(count > 3);
	for (long left = strtol(arguments[2], NULL, 10); left; left--) {
		int status;
		CHECK(waitpid(start(arguments[1], arguments + 3), &status, 0) > 0 && status == 0);
	}
}
