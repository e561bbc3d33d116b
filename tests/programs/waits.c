// Mixes waits of 2 to 10 ms with computation, and prints how long each function took by the wall clock.
#include <poll.h>
#include <pthread.h>
#include <sys/socket.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "work.h"

static int timer, sockets[2];

NOINLINE static void wait_asleep(int milliseconds)
{
	nap(milliseconds * 1e-3);
	NO_TAIL_CALL();
}

// Some arguments go on the stack, below the frame that the prologue made.
NOINLINE static void poll_with_many_arguments(int a, int b, int c, int d, int e, int f, int milliseconds, int g,
                                              int h)
{
	CHECK(poll(&(struct pollfd){sockets[0], POLLIN, 0}, 1, milliseconds) == a + b + c + d + e + f + g + h);
}

NOINLINE static void wait_polling(int milliseconds)
{
	poll_with_many_arguments(0, 0, 0, 0, 0, 0, milliseconds, 0, 0);
	NO_TAIL_CALL();
}

// Its frame changes size, and leaves stale frame records behind.
NOINLINE static void read_into_array(int milliseconds)
{
	char expirations[8 + milliseconds * 100];
	timerfd_settime(timer, 0, &(struct itimerspec){.it_value.tv_nsec = milliseconds * 1000000L}, NULL);
	CHECK(read(timer, expirations, sizeof expirations) == 8);
}

NOINLINE static void wait_reading(int milliseconds)
{
	read_into_array(milliseconds);
	NO_TAIL_CALL();
}

NOINLINE static void wait_locked(int milliseconds)
{
	static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
	static pthread_cond_t condition = PTHREAD_COND_INITIALIZER;
	double end = wall_seconds() + milliseconds * 1e-3;
	struct timespec deadline = {(time_t)end, (long)((end - (double)(time_t)end) * 1e9)};
	pthread_mutex_lock(&mutex);
	pthread_cond_clockwait(&condition, &mutex, CLOCK_MONOTONIC, &deadline);
	pthread_mutex_unlock(&mutex);
}

NOINLINE static void compute(int milliseconds)
{
	burn(milliseconds * 0.4e-3);
}

int main(int count, char **arguments)
{
	static const struct {
		const char *name;
		void (*run)(int);
	} steps[] = {{"wait_asleep", wait_asleep},
	             {"compute", compute},
	             {"wait_polling", wait_polling},
	             {"wait_reading", wait_reading},
	             {"wait_locked", wait_locked}};
	enum { STEPS = sizeof steps / sizeof *steps };
	double seconds[STEPS] = {0};
	unsigned seed = 1;
	timer = timerfd_create(CLOCK_MONOTONIC, 0);
	CHECK(count > 1 && socketpair(AF_UNIX, SOCK_STREAM, 0, sockets) == 0);
	for (double end = wall_seconds() + strtod(arguments[1], NULL); wall_seconds() < end;) {
		for (int i = 0; i < STEPS; i++) {
			double start = wall_seconds();
			// The first waits are the shorter, so that an even split would be wrong.
			steps[i].run(2 + rand_r(&seed) % (i < 2 ? 4 : 9));
			seconds[i] += wall_seconds() - start;
		}
	}
	for (int i = 0; i < STEPS; i++)
		printf("%s %f\n", steps[i].name, seconds[i]);
}
