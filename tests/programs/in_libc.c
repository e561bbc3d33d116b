// Spends its time inside libc: in the main thread, in another, in a signal handler, and waiting.
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "rounds.h"

static char from[1 << 20], to[1 << 20];
static volatile size_t size = sizeof from;

NOINLINE static void copies(void)
{
	for (int i = 0; i < 10; i++)
		memcpy(to, from, size);
	NO_TAIL_CALL();
}

NOINLINE static int compare(const void *a, const void *b)
{
	return strcmp(a, b);
}

NOINLINE static void formats_and_sorts(void)
{
	char texts[300][32];
	for (int i = 0; i < 300; i++) {
		snprintf(texts[i], sizeof texts[i], "%g %x", i * 7919 % 300 / 7.0, i);
		free(strdup(texts[i]));
		CHECK(strtod(texts[i], NULL) >= 0);
	}
	qsort(texts, 300, sizeof *texts, compare);
}

NOINLINE static void handler(int number)
{
	spin(50000 * number);
}

NOINLINE static void raises(void)
{
	raise(SIGUSR1);
	NO_TAIL_CALL();
}

NOINLINE static void *worker(void *seconds)
{
	FOR_SECONDS (seconds) {
		copies();
		formats_and_sorts();
		raises();
	}
	return NULL;
}

NOINLINE static void *sleeper(void *unused)
{
	nap(1000);
	return unused;
}

int main(int count, char **arguments)
{
	pthread_t thread;
	signal(SIGUSR1, handler);
	pthread_create(&thread, NULL, sleeper, NULL);
	pthread_create(&thread, NULL, worker, arguments[count - 1]);
	worker(arguments[count - 1]);
	pthread_join(thread, NULL);
}
