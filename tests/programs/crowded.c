// Maps pages on one thread, and checks that they stay its own, while more threads start than may lock a page.
#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#include "work.h"

enum { OLD_HOLES = 256, BRIEF_THREADS = 10000 };

static _Atomic int is_done, started;

static void *idle(void *stays)
{
	started++;
	while (stays)
		pause();
	return NULL;
}

static pthread_t start(void *(*function)(void *), void *argument)
{
	pthread_attr_t attributes;
	pthread_t thread;
	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, 256 << 10);
	CHECK(pthread_create(&thread, &attributes, function, argument) == 0);
	return thread;
}

// The kernel gives out the highest hole first, so this takes any that opens above its own few pages.
static void *map_pages(void *unused)
{
	while (!is_done) {
		volatile char *page = mmap(NULL, 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
		*page = 1;
		spin(20000);
		CHECK(*page == 1 && munmap((void *)page, 1) == 0);
	}
	return unused;
}

int main(int count, char **arguments)
{
	long staying = count > 1 ? strtol(arguments[1], NULL, 10) : 0;
	for (long i = 0; i < staying; i++)
		start(idle, &is_done);
	// A brief thread that got in before one of those would leave a page free for all the others.
	while (started < staying)
		usleep(1000);
	pthread_join(start(idle, NULL), NULL);
	for (int i = 0; i < OLD_HOLES; i++)
		CHECK(mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != MAP_FAILED);
	pthread_t mapper = start(map_pages, NULL);
	for (int i = 0; i < BRIEF_THREADS; i++)
		pthread_join(start(idle, NULL), NULL);
	is_done = 1;
	pthread_join(mapper, NULL);
	puts("ok");
}
