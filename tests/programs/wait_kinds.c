// A thread for each kind of thing to wait on. With "hidden", the process forbids looking into it. With "hang",
// it never ends.
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "work.h"

static int pipe_ends[2], sockets[2];
static char byte;

NOINLINE static void *on_pipe(void *unused)
{
	CHECK(read(pipe_ends[0], &byte, 1) < 0);
	return unused;
}

NOINLINE static void *on_socket(void *unused)
{
	CHECK(read(sockets[0], &byte, 1) < 0);
	return unused;
}

NOINLINE static void *on_both(void *unused)
{
	int epoll = epoll_create1(0);
	struct epoll_event event = {EPOLLIN};
	epoll_ctl(epoll, EPOLL_CTL_ADD, sockets[0], &event);
	epoll_ctl(epoll, EPOLL_CTL_ADD, pipe_ends[0], &event);
	CHECK(epoll_wait(epoll, &event, 1, -1) < 0);
	return unused;
}

NOINLINE static void *on_file(void *unused)
{
	CHECK(mkfifo("fifo", 0600) == 0 && open("fifo", O_RDONLY) < 0);
	return unused;
}

NOINLINE static void *on_thread(void *thread)
{
	pthread_join(*(pthread_t *)thread, NULL);
	return NULL;
}

NOINLINE static void in_handler(int signal)
{
	CHECK(pause() == signal);
}

NOINLINE static void *on_alternate_stack(void *unused)
{
	static char stack[128 << 10];
	sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof stack}, NULL);
	sigaction(SIGUSR1, &(struct sigaction){.sa_handler = in_handler, .sa_flags = SA_ONSTACK}, NULL);
	raise(SIGUSR1);
	return unused;
}

NOINLINE static void on_child(void)
{
	pid_t child = fork();
	if (!child) {
		nap(0.4);
		_exit(0);
	}
	CHECK(waitpid(child, NULL, 0) == child);
}

int main(int count, char **arguments)
{
	static void *(*const waits[])(void *) = {on_pipe, on_socket, on_both,
	                                         on_file, on_thread, on_alternate_stack};
	static pthread_t threads[sizeof waits / sizeof *waits];
	const char *manner = count > 1 ? arguments[1] : "";
	CHECK(pipe(pipe_ends) == 0 && socketpair(AF_UNIX, SOCK_STREAM, 0, sockets) == 0);
	if (strcmp(manner, "hidden") == 0)
		prctl(PR_SET_DUMPABLE, 0);
	for (size_t i = 0; i < sizeof waits / sizeof *waits; i++)
		CHECK(pthread_create(&threads[i], NULL, waits[i], &threads[0]) == 0);
	on_child();
	if (strcmp(manner, "hang") == 0)
		pause();
}
