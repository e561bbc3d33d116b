#include "base/system/threads.h"

#include <dlfcn.h>
#include <signal.h>
#include <stdatomic.h>

// glibc calls exit when this falls to 0. It is exported for debuggers.
static _Atomic unsigned *thread_count;

int thread_start(pthread_t *thread, void *(*run)(void *), void *context)
{
	sigset_t all, mask;
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &mask);
	int failure = pthread_create(thread, NULL, run, context);
	pthread_sigmask(SIG_SETMASK, &mask, NULL);
	return failure;
}

__attribute__((constructor)) static void find_thread_count(void)
{
	thread_count = dlvsym(RTLD_DEFAULT, "__nptl_nthreads", "GLIBC_PRIVATE");
	if (!thread_count)
		dlerror();
}

int guest_thread_start(pthread_t *thread, void *(*run)(void *))
{
	int failure = thread_start(thread, run, NULL);
	if (!failure && thread_count)
		--*thread_count;
	return failure;
}

// If exit has begun already, glibc must not call it again.
void guest_thread_end(void)
{
	if (thread_count && atomic_fetch_add(thread_count, 1) == 0)
		++*thread_count;
}
