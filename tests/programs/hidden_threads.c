// hidden_threads dlmopen|deepbind LIBRARY: 200 ms in `in_the_open`, and as much in threads that the library
// starts past any preloaded pthread_create. With -DLIBRARY, this is that library.
#include <dlfcn.h>
#include <pthread.h>
#include <string.h>

#include "work.h"

#ifdef LIBRARY
NOINLINE static void *in_hiding(void *unused)
{
	burn(0.02);
	return unused;
}

void run_threads(void)
{
	for (int i = 0; i < 10; i++) {
		pthread_t thread;
		CHECK(pthread_create(&thread, NULL, in_hiding, NULL) == 0 && pthread_join(thread, NULL) == 0);
	}
}
#else
NOINLINE static void *in_the_open(void *unused)
{
	burn(0.1);
	return unused;
}

int main(int count, char **arguments)
{
	CHECK(count == 3);
	void *library = strcmp(arguments[1], "dlmopen") == 0 ? dlmopen(LM_ID_NEWLM, arguments[2], RTLD_NOW)
	                                                     : dlopen(arguments[2], RTLD_NOW | RTLD_DEEPBIND);
	void (*run_threads)(void) = library ? dlsym(library, "run_threads") : NULL;
	CHECK(run_threads);
	run_threads();
	pthread_t thread;
	CHECK(pthread_create(&thread, NULL, in_the_open, NULL) == 0 && pthread_join(thread, NULL) == 0);
	in_the_open(NULL);
}
#endif
