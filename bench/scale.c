// scale threads|processes|stacks|modules|methods|duration COUNT: a program with that many of them, which does
// some work in each. It prints its peak of memory in KB.
#include <dlfcn.h>
#include <pthread.h>
#include <sonde.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/system/clock.h"
#include "base/system/proc.h"

static pthread_barrier_t all_there;

static void work(uint64_t time)
{
	for (uint64_t end = clock_read(CLOCK_THREAD_CPUTIME_ID) + time; clock_read(CLOCK_THREAD_CPUTIME_ID) < end;)
		for (int i = 0; i < 5000; i++)
			__asm__ volatile("");
}

static void *work_on_thread(UNUSED void *unused)
{
	work(2 * MILLISECOND);
	pthread_barrier_wait(&all_there);
	return NULL;
}

static void run_threads(unsigned count)
{
	pthread_t *threads = must_calloc(count, sizeof *threads);
	pthread_barrier_init(&all_there, NULL, count);
	for (unsigned i = 0; i < count; i++)
		if (pthread_create(&threads[i], NULL, work_on_thread, NULL))
			abort();
	for (unsigned i = 0; i < count; i++)
		pthread_join(threads[i], NULL);
	free(threads);
}

static void run_processes(unsigned count)
{
	for (unsigned i = 0; i < count; i++) {
		if (!fork()) {
			work(2 * MILLISECOND);
			_exit(0);
		}
		wait(NULL);
	}
}

// Each bit of the path chooses between the two.
static void go_right(unsigned path);

// NOLINTNEXTLINE(misc-no-recursion)
__attribute__((noinline)) static void go_left(unsigned path)
{
	path == 1 ? work(100 * MICROSECOND) : path % 2 ? go_left(path / 2) : go_right(path / 2);
	__asm__ volatile("nop");
}

// NOLINTNEXTLINE(misc-no-recursion)
__attribute__((noinline)) static void go_right(unsigned path)
{
	path == 1 ? work(100 * MICROSECOND) : path % 2 ? go_left(path / 2) : go_right(path / 2);
	__asm__ volatile("");
}

static void run_stacks(unsigned count)
{
	enum { DEPTH = 24 };
	for (unsigned i = 0; i < count; i++)
		go_left((unsigned)hash_bits(i, DEPTH) | 1 << DEPTH);
}

// They are copies of one library, whose function calls its argument.
static void run_modules(unsigned count)
{
	for (unsigned i = 0; i < count; i++) {
		char *path = must_format("./module%u.so", i);
		void *module = dlopen(path, RTLD_NOW);
		if (!module)
			abort();
		((void (*)(void (*)(uint64_t), uint64_t))dlsym(module, "call"))(work, 2 * MILLISECOND);
		free(path);
	}
}

static void run_methods(unsigned count)
{
	enum { SIZE = 128 };
	const uint8_t *code = mmap(NULL, (size_t)count * SIZE, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	for (unsigned i = 0; i < count; i++, code += SIZE) {
		char *name = must_format("Namespace.Class%u:Method%u (int,string)", i / 10, i);
		SONDE_NOTIFY(SONDE_CODE_LOADED,
		             .code = &(struct sonde_code){sizeof(struct sonde_code), code, SIZE, name});
		SONDE_NOTIFY(SONDE_SAMPLE, .list = &(uint64_t){(uintptr_t)code}, .count = 1);
		work(10 * MICROSECOND);
		free(name);
	}
}

static void run_for(unsigned tenths_of_second)
{
	work(tenths_of_second * SECOND / 10);
}

int main(int count, char **arguments)
{
	static const struct {
		const char *name;
		void (*run)(unsigned count);
	} kinds[] = {{"threads", run_threads}, {"processes", run_processes}, {"stacks", run_stacks},
	             {"modules", run_modules}, {"methods", run_methods},     {"duration", run_for}};
	for (size_t i = 0; i < COUNT_OF(kinds) && count == 3; i++)
		if (strcmp(arguments[1], kinds[i].name) == 0)
			kinds[i].run((unsigned)strtoul(arguments[2], NULL, 10));
	printf("peak %zu\n", (size_t)process_status_number(getpid(), "VmHWM:"));
}
