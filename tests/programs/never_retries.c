// Blocking calls of every kind, none retried. Any EINTR, short transfer or early timeout is a failure. Built as
// a program and as a library for P/Invoke.
#include <errno.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <poll.h>
#include <pthread.h>
#include <sys/epoll.h>
#include <sys/select.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "work.h"

enum { BLOCK = 256 << 10, WAIT_NS = 1000000 };

static char block[BLOCK];
static int pipe_ends[2], idle[2], stream[2], epoll, file, zeros;

static void *drain(void *unused)
{
	static char sink[BLOCK];
	while (read(pipe_ends[0], sink, 16 << 10) > 0)
		spin(2000);
	return unused;
}

static void *feed(void *unused)
{
	static char source[BLOCK];
	while (send(stream[1], source, sizeof source, MSG_NOSIGNAL) == sizeof source)
		;
	return unused;
}

// A call that is started again takes its timeout afresh each time, and so never ends.
#define TIMES_OUT(condition) \
	do { \
		spin(20000); \
		double start = wall_seconds(); \
		CHECK(condition); \
		CHECK(wall_seconds() - start >= WAIT_NS * 1e-9); \
	} while (0)

static void time_out_everywhere(void)
{
	const struct timespec wait = {0, WAIT_NS};
	struct epoll_event event;
	int word = 0;
	TIMES_OUT(nanosleep(&wait, NULL) == 0);
	TIMES_OUT(poll(&(struct pollfd){idle[0], POLLIN, 0}, 1, 1) == 0);
	TIMES_OUT(ppoll(NULL, 0, &wait, NULL) == 0);
	TIMES_OUT(select(0, NULL, NULL, NULL, &(struct timeval){0, WAIT_NS / 1000}) == 0);
	TIMES_OUT(epoll_wait(epoll, &event, 1, 1) == 0);
	TIMES_OUT(syscall(SYS_futex, &word, FUTEX_WAIT_PRIVATE, 0, &wait) < 0 && errno == ETIMEDOUT);
	TIMES_OUT(recv(idle[0], block, 1, 0) < 0 && errno == EAGAIN);
}

static void transfer_everywhere(int round)
{
	CHECK(write(pipe_ends[1], block, BLOCK) == BLOCK);
	CHECK(recv(stream[0], block, BLOCK, MSG_WAITALL) == BLOCK);
	CHECK(read(zeros, block, BLOCK) == BLOCK);
	CHECK(pwrite(file, block, BLOCK, 0) == BLOCK && pread(file, block, BLOCK, 0) == BLOCK);
	CHECK(round % 8 || fdatasync(file) == 0);
	for (int i = 0; i < 20; i++)
		CHECK(ppoll(NULL, 0, &(struct timespec){0, 20000}, NULL) == 0);
}

int never_retry(double seconds);
int never_retry(double seconds)
{
	pthread_t drainer, feeder;
	int rounds = 0;
	epoll = epoll_create1(0);
	zeros = open("/dev/zero", O_RDONLY);
	file = open("scratch", O_RDWR | O_CREAT, 0666);
	CHECK(unlink("scratch") == 0 && pipe(pipe_ends) == 0);
	CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, idle) == 0 && socketpair(AF_UNIX, SOCK_STREAM, 0, stream) == 0);
	// Socket timeouts count in ticks, of which the first is cut short.
	CHECK(setsockopt(idle[0], SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){0, 12000}, sizeof(struct timeval)) ==
	      0);
	CHECK(pthread_create(&drainer, NULL, drain, NULL) == 0 && pthread_create(&feeder, NULL, feed, NULL) == 0);
	for (double end = wall_seconds() + seconds; wall_seconds() < end; rounds++) {
		time_out_everywhere();
		transfer_everywhere(rounds);
	}
	close(pipe_ends[1]);
	close(stream[0]);
	pthread_join(drainer, NULL);
	pthread_join(feeder, NULL);
	return rounds;
}

int main(void)
{
	CHECK(never_retry(1) > 0);
	puts("ok");
}
