// build: g++ -O2 -g -pthread $SRC -o $OUT -ldl
// expect: throw_and_catch 0.15
// expect: walk_loaded_objects 0.12
// expect: churn_heap 0.15
// expect: load_and_unload 0.10
//
// Four threads, 0.4 s of CPU each, live inside the code an in-process unwinder
// must not re-enter: the exception unwinder, the loader's locks and malloc.
#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <ctime>
#include <dlfcn.h>
#include <execinfo.h>
#include <link.h>
#include <stdexcept>
#include <thread>

#define NOINLINE extern "C" __attribute__((noipa))

static std::atomic<int> errors;

static double cpu_seconds()
{
	timespec t;
	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &t);
	return t.tv_sec + t.tv_nsec * 1e-9;
}

NOINLINE void raise_error()
{
	throw std::runtime_error("planned");
}

NOINLINE void throw_and_catch()
{
	for (int i = 0; i < 100; i++)
		try {
			raise_error();
			errors++;
		} catch (const std::runtime_error &) {
		}
}

NOINLINE void walk_loaded_objects()
{
	void *frames[16];
	for (int i = 0; i < 2000; i++)
		if (dl_iterate_phdr([](dl_phdr_info *, size_t, void *) { return 1; }, nullptr) != 1)
			errors++;
	if (backtrace(frames, 16) < 2)
		errors++;
}

NOINLINE void churn_heap()
{
	char *blocks[200];
	for (int round = 0; round < 20; round++) {
		for (int i = 0; i < 200; i++)
			*(volatile char *)(blocks[i] = (char *)malloc(24 + i * 3)) = (char)i;
		for (int i = 0; i < 200; i++) {
			if (*(volatile char *)blocks[i] != (char)i)
				errors++;
			free(blocks[i]);
		}
	}
}

NOINLINE void load_and_unload()
{
	void *library = dlopen("libresolv.so.2", RTLD_NOW);
	if (!library || dlclose(library))
		errors++;
}

static void repeat(void (*step)())
{
	while (cpu_seconds() < 0.4)
		step();
}

int main()
{
	std::thread threads[] = {std::thread(repeat, throw_and_catch), std::thread(repeat, walk_loaded_objects),
	                         std::thread(repeat, churn_heap), std::thread(repeat, load_and_unload)};
	for (auto &t : threads)
		t.join();
	if (errors)
		return printf("FAIL: %d wrong results\n", errors.load()), 1;
	puts("ok");
}
