// A server whose requests are slow although they do next to nothing. 'sonde report --waits' shows why.
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#define KEPT_APART __attribute__((noinline))

enum { WORKERS = 4, REFRESHES = 40 };

static pthread_mutex_t cache_lock = PTHREAD_MUTEX_INITIALIZER;
static long cached_price;
static atomic_bool is_done;

KEPT_APART static long compute_price(void)
{
	volatile long price = 1;
	for (long i = 0; i < 4000000; i++)
		price = price * 31 % 1000003;
	return price;
}

static void run_backend(int connection)
{
	pthread_setname_np(pthread_self(), "backend");
	for (long price; read(connection, &price, sizeof price) > 0;) {
		price = compute_price();
		if (write(connection, &price, sizeof price) < 0)
			return;
	}
}

// The mistake: it keeps the lock while it asks the backend.
KEPT_APART static bool refresh_cache(int connection)
{
	pthread_mutex_lock(&cache_lock);
	bool is_fresh = write(connection, &cached_price, sizeof cached_price) > 0 &&
	                read(connection, &cached_price, sizeof cached_price) > 0;
	pthread_mutex_unlock(&cache_lock);
	return is_fresh;
}

KEPT_APART static long handle_request(void)
{
	pthread_mutex_lock(&cache_lock);
	long price = cached_price;
	pthread_mutex_unlock(&cache_lock);
	return price;
}

static void *worker(void *unused)
{
	pthread_setname_np(pthread_self(), "worker");
	while (!is_done && handle_request() >= 0)
		usleep(1000);
	return unused;
}

int main(void)
{
	int ends[2];
	pthread_t workers[WORKERS];
	if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends)) {
		perror("socketpair");
		return 1;
	}
	bool is_backend = fork() == 0;
	close(ends[!is_backend]);
	if (is_backend) {
		run_backend(ends[1]);
		return 0;
	}
	for (int i = 0; i < WORKERS; i++)
		pthread_create(&workers[i], NULL, worker, NULL);
	for (int i = 0; i < REFRESHES && refresh_cache(ends[0]); i++)
		usleep(5000);
	is_done = true;
	for (int i = 0; i < WORKERS; i++)
		pthread_join(workers[i], NULL);
	close(ends[0]);
	wait(NULL);
}
