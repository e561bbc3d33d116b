// glibc's first condition variables on x86-64 have another layout. Code that was linked without versions gets
// those.
#include <pthread.h>
#include <stdbool.h>

#include "work.h"

#ifdef __x86_64__
__asm__(".symver pthread_cond_wait, pthread_cond_wait@GLIBC_2.2.5");
__asm__(".symver pthread_cond_signal, pthread_cond_signal@GLIBC_2.2.5");
#endif

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static bool is_ready;

static void *get_ready(void *unused)
{
	nap(0.05);
	pthread_mutex_lock(&lock);
	is_ready = true;
	pthread_cond_signal(&changed);
	pthread_mutex_unlock(&lock);
	return unused;
}

int main(void)
{
	pthread_t thread;
	pthread_mutex_lock(&lock);
	pthread_create(&thread, NULL, get_ready, NULL);
	while (!is_ready)
		pthread_cond_wait(&changed, &lock);
	puts("ok");
}
