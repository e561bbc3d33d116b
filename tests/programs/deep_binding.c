// deep_binding now|lazy LIBRARY FUNCTION [plain]: loads the library, with RTLD_DEEPBIND unless it is to be
// plain, calls its function, and spends 200 ms in `afterwards`. With -DLIBRARY, this is that library, and with
// -DOWN_USLEEP, it has a function of libc's name.
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "work.h"

#ifdef OWN_USLEEP
int usleep(useconds_t microseconds)
{
	return (int)microseconds;
}
#endif

#ifdef LIBRARY
static __typeof__(pthread_create) *const volatile create_by_pointer = pthread_create;

NOINLINE static void *in_hiding(void *unused)
{
	burn(0.1);
	return unused;
}

static void run_thread(__typeof__(pthread_create) *create)
{
	pthread_t thread;
	CHECK(create(&thread, NULL, in_hiding, NULL) == 0 && pthread_join(thread, NULL) == 0);
}

__attribute__((constructor)) static void construct(void)
{
	run_thread(create_by_pointer);
}

static _Atomic int is_waiting;

// glibc installs its handler only for a thread that can be cancelled at once.
static void *wait_for_ever(void *unused)
{
	pthread_setcanceltype(PTHREAD_CANCEL_ASYNCHRONOUS, NULL); // NOLINT(cert-pos47-c): the case at hand
	is_waiting = 1;
	pause();
	return unused;
}

void cancel_thread(void)
{
	pthread_t thread;
	void *result = NULL;
	CHECK(pthread_create(&thread, NULL, wait_for_ever, NULL) == 0);
	while (!is_waiting)
		nap(0.001);
	CHECK(pthread_cancel(thread) == 0 && pthread_join(thread, &result) == 0 && result == PTHREAD_CANCELED);
}

// Prints what must be the same without sonde.
void look_around(void)
{
	char line[512];
	stack_t stack;
	printf("usleep gave %d\n", usleep(7));
	CHECK(sigaltstack(NULL, &stack) == 0 && stack.ss_flags == SS_DISABLE && !dlerror());
	FILE *maps = fopen("/proc/self/maps", "r");
	CHECK(maps);
	while (fgets(line, sizeof line, maps))
		if (strstr(line, "/deep_binding"))
			printf("%.4s\n", strchr(line, ' ') + 1);
	fclose(maps);
}
#elif !defined(OWN_USLEEP)
NOINLINE static void afterwards(void)
{
	burn(0.2);
}

int main(int count, char **arguments)
{
	CHECK(count > 3);
	int binding = strcmp(arguments[1], "lazy") == 0 ? RTLD_LAZY : RTLD_NOW;
	void *library = dlopen(arguments[2], binding | (count > 4 ? 0 : RTLD_DEEPBIND));
	void (*function)(void) = library ? dlsym(library, arguments[3]) : NULL;
	CHECK(function);
	function();
	afterwards();
	CHECK(dlclose(library) == 0);
}
#endif
