// build: gcc -O2 -g -shared -fPIC -DPLUGIN=alpha_work -DFRAME=64 $SRC -o $OUT.alpha.so && gcc -O2 -g -shared
// -fPIC -DPLUGIN=beta_work -DFRAME=1024 $SRC -o $OUT.beta.so && gcc -O2 -g $SRC -o $OUT -ldl expect: alpha_work
// 0.55 expect: beta_work 0.22 expect: run_plugin 0.90
//
// Two plugins take turns at the same address. Their code is at the same offset
// but their frames differ in size, so stale symbols and stale unwind rules both
// show. alpha_work gets 2/3 of the time. Only beta is still loaded at exit.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#ifdef PLUGIN
#define NOINLINE __attribute__((noipa))

static double cpu_seconds(void)
{
	struct timespec t;
	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &t);
	return t.tv_sec + t.tv_nsec * 1e-9;
}

// Spends this much of the thread's CPU time in the calling function.
static inline __attribute__((always_inline)) void burn(double seconds)
{
	double end = cpu_seconds() + seconds;
	while (cpu_seconds() < end)
		for (int i = 0; i < 200000; i++)
			__asm__ volatile("");
}

NOINLINE int PLUGIN(double seconds)
{
	volatile char frame[FRAME] = {1};
	burn(seconds);
	return frame[0] * FRAME;
}
#else
static void *last_base;

__attribute__((noipa)) void *run_plugin(const char *name, double seconds, int answer)
{
	static char path[4200], symbol[32], self[4096];
	Dl_info info;
	snprintf(path, sizeof path, "%s.%s.so", realpath("/proc/self/exe", self), name);
	snprintf(symbol, sizeof symbol, "%s_work", name);
	void *library = dlopen(path, RTLD_NOW);
	int (*work)(double) = library ? dlsym(library, symbol) : NULL;
	if (!work || work(seconds) != answer)
		printf("FAIL: plugin %s\n", name), exit(1);
	dladdr(work, &info);
	if (last_base && last_base != info.dli_fbase)
		fputs("note: the loader did not reuse the address\n", stderr);
	last_base = info.dli_fbase;
	return library;
}

int main(void)
{
	dlclose(run_plugin("alpha", 0.5, 64));
	dlclose(run_plugin("beta", 0.25, 1024));
	dlclose(run_plugin("alpha", 0.5, 64));
	run_plugin("beta", 0.25, 1024);
	puts("ok");
}
#endif
