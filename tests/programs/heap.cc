// heap SCENARIO [NUMBER]: allocations whose sums are known. Each function that allocates has a name of its own.
#include <malloc.h>
#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <initializer_list>
#include <new>

#ifndef __cpp_sized_deallocation
// NOLINTNEXTLINE(misc-new-delete-overloads,cert-dcl54-cpp): libstdc++ has it, but declares it only for gcc
void operator delete(void *block, size_t size) noexcept;
#endif

// NOLINTBEGIN(clang-analyzer-unix.Malloc): the leaks are what the tests look for
#define SITE extern "C" __attribute__((noinline, noclone))

namespace
{
constexpr size_t MB = 1000000, PAGE = 4096;
long number;

// The compiler must not know what becomes of a block.
template <typename T> T *kept(T *block)
{
	asm volatile("" : "+r"(block) : : "memory");
	return block;
}

char *map(size_t size, int protection)
{
	return kept(static_cast<char *>(mmap(nullptr, size, protection, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)));
}

struct alignas(256) Aligned {
	char bytes[512];
};
} // namespace

#ifdef OWN_MALLOC
extern "C" void *libc_malloc(size_t size) __asm__("__libc_malloc");

extern "C" void *malloc(size_t size)
{
	return libc_malloc(size);
}
#endif

#define CHURN(name, size, bytes) \
	SITE void name() \
	{ \
		for (size_t done = 0; done < (bytes); done += (size)) \
			free(kept(malloc(size))); \
	}
CHURN(tiny, 24, 300 * MB)
CHURN(small, 1000, 600 * MB)
CHURN(near_interval, 400000, 900 * MB)
CHURN(huge, 60 * MB, 1200 * MB)

// Each makes 100 blocks of 1000 bytes, or of the size given, and frees all but 10.
#define FORM(name, allocate, release) \
	SITE void name() \
	{ \
		for (int i = 0; i < 100; i++) { \
			auto *block = kept(allocate); \
			if (i >= 10) \
				release; \
		} \
	}

static inline __attribute__((always_inline)) void *by_posix(size_t size)
{
	void *block = nullptr;
	return posix_memalign(&block, 64, size) ? nullptr : block;
}

static char text[1000];
FORM(by_malloc, malloc(1000), free(block))
FORM(by_calloc, calloc(10, 100), free(block))
FORM(by_realloc, realloc(kept<void>(nullptr), 1000), free(block))
FORM(by_reallocarray, reallocarray(nullptr, 10, 100), free(block))
FORM(by_posix_memalign, by_posix(1000), free(block))
FORM(by_aligned_alloc, aligned_alloc(64, 1024), free(block))
FORM(by_memalign, memalign(64, 1000), free(block))
FORM(by_valloc, valloc(1000), free(block))
FORM(by_strdup, strdup(kept(text)), free(block))
FORM(by_new, static_cast<char *>(operator new(1000)), operator delete(block, 1000))
FORM(by_new_array, new char[1000], delete[] block)
FORM(by_new_nothrow, new (std::nothrow) char[1000], delete[] block)
FORM(by_new_aligned, new Aligned, delete block)

// 1000 bytes, and then 3000, which a failure leaves as they are.
SITE void by_growing()
{
	void *block = kept(realloc(kept(malloc(1000)), 3000));
	if (kept(realloc(block, SIZE_MAX / 4)))
		abort();
}

static void forms()
{
	memset(text, 'x', sizeof text - 1);
	for (auto *form :
	     {by_malloc, by_calloc, by_realloc, by_reallocarray, by_posix_memalign, by_aligned_alloc, by_memalign,
	      by_valloc, by_strdup, by_new, by_new_array, by_new_nothrow, by_new_aligned, by_growing})
		form();
}

// Of 100 pages, 70 are left.
SITE void with_hole()
{
	munmap(map(100 * PAGE, PROT_READ | PROT_WRITE) + 10 * PAGE, 30 * PAGE);
	kept(text);
}

// Of 1000 pages, 50 are made writable, some of them twice, and 20 given up again.
SITE void reserved()
{
	char *start = map(1000 * PAGE, PROT_NONE);
	mprotect(start, 40 * PAGE, PROT_READ | PROT_WRITE);
	mprotect(start, 50 * PAGE, PROT_READ | PROT_WRITE);
	mprotect(start, 10 * PAGE, PROT_NONE);
	kept(mmap(start + 10 * PAGE, 10 * PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0));
}

// 10 pages, and then 200.
SITE void moved()
{
	kept(mremap(map(10 * PAGE, PROT_READ | PROT_WRITE), 10 * PAGE, 200 * PAGE, MREMAP_MAYMOVE));
}

SITE void of_file()
{
	FILE *file = tmpfile();
	char *start = kept(
	    static_cast<char *>(mmap(nullptr, 100 * PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE, fileno(file), 0)));
	mprotect(start, 100 * PAGE, PROT_READ | PROT_WRITE);
	kept(mremap(start, 100 * PAGE, 200 * PAGE, MREMAP_MAYMOVE));
	fclose(file);
}

SITE void slow_leak()
{
	memset(kept(malloc(20000)), 1, 20000);
	kept(text);
}

// Up to 100 MB, replaced at random.
SITE void heavy_churn()
{
	static void *blocks[2000];
	static unsigned seed;
	void **block = &blocks[rand_r(&seed) % 2000];
	free(*block);
	*block = kept(malloc(static_cast<size_t>(rand_r(&seed)) % 100000));
}

SITE void fill_cache()
{
	kept(malloc(200000));
}

// 20 MB leak, beside a cache that is full after a third of the time.
static void leak()
{
	for (int round = 0; round < 1000; round++) {
		for (int i = 0; i < 40; i++)
			heavy_churn();
		if (round < 330)
			fill_cache();
		slow_leak();
		usleep(500);
	}
}

#define HOLD(name) \
	SITE void *name(size_t size) \
	{ \
		return kept(memset(kept(malloc(size)), 1, size)); \
	}
HOLD(throughout)
HOLD(at_first)
HOLD(for_a_moment)
HOLD(at_last)
HOLD(in_thread)
HOLD(in_child)
HOLD(before_exec)

static void phases()
{
	throughout(10 * MB);
	void *first = at_first(20 * MB);
	usleep(400000);
	free(first);
	free(for_a_moment(40 * MB));
	at_last(15 * MB);
	usleep(100000);
}

static void *allocate_in_thread(void * /*unused*/)
{
	in_thread(11 * MB);
	return in_thread(12 * MB);
}

static void family(char *program)
{
	pthread_t thread;
	void *of_thread;
	void *inherited = throughout(10 * MB);
	pthread_create(&thread, nullptr, allocate_in_thread, nullptr);
	pthread_join(thread, &of_thread);
	free(of_thread);
	if (!fork()) {
		free(inherited);
		in_child(13 * MB);
		_exit(0);
	}
	wait(nullptr);
	if (!fork()) {
		before_exec(14 * MB);
		char *no_variables[] = {nullptr};
		execle(program, program, "hold", "15", nullptr, no_variables);
	}
	wait(nullptr);
}

static void killed()
{
	for (int i = 0; i < 30; i++) {
		at_last(10 * MB);
		usleep(5000);
	}
	raise(SIGKILL);
}

SITE void *hand_over(void * /*unused*/)
{
	static void *slots[64];
	for (unsigned i = 0; i < 20000; i++)
		free(__atomic_exchange_n(&slots[i % 64], kept(realloc(kept(malloc(50)), 100)), __ATOMIC_ACQ_REL));
	return nullptr;
}

// Only the 64 slots are live at the end.
static void contended()
{
	pthread_t threads[4];
	for (pthread_t &thread : threads)
		pthread_create(&thread, nullptr, hand_over, nullptr);
	for (pthread_t thread : threads)
		pthread_join(thread, nullptr);
}

int main(int count, char **arguments)
{
	auto is = [&](const char *scenario) { return count > 1 && strcmp(arguments[1], scenario) == 0; };
	number = count > 2 ? strtol(arguments[2], nullptr, 10) : 0;
	if (is("sizes"))
		for (auto *size : {tiny, small, near_interval, huge})
			size();
	if (is("mappings"))
		for (auto *way : {with_hole, reserved, moved, of_file})
			way();
	if (is("forms"))
		forms();
	if (is("leak"))
		leak();
	if (is("phases"))
		phases();
	if (is("family"))
		family(arguments[0]);
	if (is("killed"))
		killed();
	if (is("contended"))
		contended();
	if (is("hold") && number)
		at_last(static_cast<size_t>(number) * MB);
}
// NOLINTEND(clang-analyzer-unix.Malloc)
