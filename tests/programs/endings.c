// Works for 0.3 s on each of two threads, and ends as its argument says while one is still at it.
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include "work.h"

NOINLINE static void *background(void *unused)
{
	prctl(PR_SET_NAME, "helper");
	burn(100);
	return unused;
}

NOINLINE static void last_work(void)
{
	burn(0.3);
}

int main(int count, char **arguments)
{
	pthread_t thread;
	setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
	CHECK(count == 2 && pthread_create(&thread, NULL, background, NULL) == 0);
	last_work();
	if (strcmp(arguments[1], "crash") == 0)
		__builtin_trap();
	if (strcmp(arguments[1], "kill") == 0)
		raise(SIGKILL);
	_exit(3);
}
