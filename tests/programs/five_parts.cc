// Spends the same CPU time in five places, or waits in several. With "again", it repeats until it is killed.
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/select.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "work.h"

static double each;

namespace shapes
{
template <typename Number> struct Square {
	NOINLINE static void grow(Number)
	{
		burn(each);
	}
};
} // namespace shapes

static void *in_thread(void *)
{
	shapes::Square<int>::grow(1);
	return nullptr;
}

static void plain_handler(int)
{
	burn(each);
}

static void handler_with_context(int, siginfo_t *, void *)
{
	burn(each);
}

NOINLINE static void raises()
{
	struct sigaction action = {};
	action.sa_sigaction = handler_with_context;
	action.sa_flags = SA_SIGINFO;
	sigaction(SIGUSR2, &action, nullptr);
	signal(SIGUSR1, plain_handler);
	raise(SIGUSR1);
	raise(SIGUSR2);
	NO_TAIL_CALL();
}

NOINLINE static void reads_clock()
{
	for (double end = cpu_seconds() + each; cpu_seconds() < end;)
		for (int i = 0; i < 2000; i++)
			wall_seconds();
}

NOINLINE static int calls_stubs(const char *text)
{
	int sum = 1;
	for (double end = cpu_seconds() + each; cpu_seconds() < end;)
		for (int i = 0; i < 50000; i++)
			sum += (int)strlen(text + i % 2);
	return sum;
}

NOINLINE static void waits()
{
	int milliseconds = (int)(each * 1000), pipes[2], sockets[2];
	timeval limit = {0, milliseconds * 1000};
	char byte;
	fd_set set;
	CHECK(pipe(pipes) == 0 && socketpair(AF_UNIX, SOCK_STREAM, 0, sockets) == 0);
	nap(each);
	pollfd readable = {pipes[0], POLLIN};
	poll(&readable, 1, milliseconds);
	setsockopt(sockets[0], SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof limit);
	recv(sockets[0], &byte, 1, 0);
	FD_ZERO(&set);
	FD_SET(sockets[0], &set);
	select(sockets[0] + 1, &set, nullptr, nullptr, &limit);
	if (!fork())
		_exit(usleep(milliseconds * 1000));
	wait(nullptr);
}

int main(int count, char **arguments)
{
	each = strtod(arguments[1], nullptr);
	const char *mode = count > 2 ? arguments[2] : "";
	if (strcmp(mode, "waits") == 0) {
		waits();
		return 0;
	}
	prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY); // for Yama
	puts("ready");
	fflush(stdout);
	do {
		pthread_t thread;
		pthread_create(&thread, nullptr, in_thread, nullptr);
		pthread_join(thread, nullptr);
		raises();
		reads_clock();
		CHECK(calls_stubs(arguments[1]) > 0);
	} while (strcmp(mode, "again") == 0);
}
