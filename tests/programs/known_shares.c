// Threads spend known CPU time in known functions, beside one that only sleeps. One thread alternates between
// user code and the kernel, so that time given to the wrong neighbour shows. Prints each function's seconds.
#include <fcntl.h>
#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#include "work.h"

enum { ROUNDS = 100, BLOCK = 4 << 20 };

static double seconds[5];

NOINLINE static void compute_long(void)
{
	burn(1.2);
}

NOINLINE static void compute_between_reads(void)
{
	burn(0.0047);
}

NOINLINE static void read_zeros(int zeros)
{
	static char block[BLOCK];
	for (double end = cpu_seconds() + 0.0093; cpu_seconds() < end;)
		CHECK(read(zeros, block, sizeof block) == sizeof block);
}

NOINLINE static void fault_pages(void)
{
	volatile char *pages = mmap(NULL, BLOCK, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	for (double end = cpu_seconds() + 0.6; cpu_seconds() < end;) {
		for (int at = 0; at < BLOCK; at += 4096)
			pages[at] = 1;
		madvise((void *)pages, BLOCK, MADV_DONTNEED);
	}
}

#define TIMED(index, call) \
	do { \
		double start = cpu_seconds(); \
		call; \
		seconds[index] += cpu_seconds() - start; \
	} while (0)

static void *alternate(void *unused)
{
	int zeros = open("/dev/zero", O_RDONLY);
	for (int i = 0; i < ROUNDS; i++) {
		TIMED(1, compute_between_reads());
		TIMED(2, read_zeros(zeros));
	}
	TIMED(3, fault_pages());
	return unused;
}

NOINLINE static void *only_sleep(void *unused)
{
	pause();
	return unused;
}

int main(void)
{
	pthread_t worker, sleeper;
	CHECK(pthread_create(&sleeper, NULL, only_sleep, NULL) == 0 &&
	      pthread_create(&worker, NULL, alternate, NULL) == 0);
	TIMED(0, compute_long());
	pthread_join(worker, NULL);
	printf("compute_long %f\ncompute_between_reads %f\nread_zeros %f\nfault_pages %f\n", seconds[0], seconds[1],
	       seconds[2], seconds[3]);
}
