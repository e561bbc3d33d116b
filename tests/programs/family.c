// family SECONDS LIBRARY LIBRARY: spends a fifth of that CPU time each in a thread, a forked child, a program
// that the child executes, and two libraries that are loaded at one address in turn. With -DWORK=NAME, it is
// such a library.
#include <dlfcn.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "work.h"

#ifdef WORK
void WORK(double seconds);
void WORK(double seconds)
{
	burn(seconds);
}
#else
enum { PAGES = 2000, PAGE = 4096 };

static double part;

INLINE void inlined_work(void)
{
	burn(part);
}

NOINLINE static void *in_thread(void *unused)
{
	pthread_setname_np(pthread_self(), "helper");
	inlined_work();
	return unused;
}

NOINLINE static void in_child(void)
{
	burn(part);
}

NOINLINE static void after_exec(void)
{
	burn(part);
}

NOINLINE static void touch_pages(void)
{
	volatile char *pages = mmap(NULL, PAGES * PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	madvise((void *)pages, PAGES * PAGE, MADV_NOHUGEPAGE);
	for (int page = 0; page < PAGES; page++)
		pages[page * PAGE] = 1;
}

NOINLINE static void call_library(const char *path, const char *name)
{
	void *library = dlopen(path, RTLD_NOW);
	CHECK(library);
	((void (*)(double))dlsym(library, name))(part);
	dlclose(library);
}

int main(int count, char **arguments)
{
	pthread_t thread;
	part = strtod(arguments[1], NULL) / 5;
	if (count == 2) {
		after_exec();
		return 0;
	}
	if (!fork()) {
		in_child();
		execl(arguments[0], arguments[0], arguments[1], NULL);
	}
	CHECK(pthread_create(&thread, NULL, in_thread, NULL) == 0);
	touch_pages();
	call_library(arguments[2], "first_library");
	call_library(arguments[3], "second_library");
	pthread_join(thread, NULL);
	wait(NULL);
}
#endif
