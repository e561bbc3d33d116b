// build: gcc -O2 -g -pthread -Wl,-z,now $SRC -o $OUT
// expect: coroutine_work 0.40
// expect: thread_work 0.40
//
// Two makecontext coroutines run on 2 KB stacks, less than one signal frame on
// most x86-64 CPUs, with a pattern below each that must stay intact. Then a
// thread runs on the smallest stack pthreads allows. Each part takes 0.7 s.
#define _GNU_SOURCE
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <time.h>
#include <ucontext.h>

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

enum { BELOW = 64 << 10, STACK = 2 << 10, PATTERN = 0x5a };

static _Alignas(64) unsigned char memory[2][BELOW + STACK];
static ucontext_t scheduler, coroutines[2];

NOINLINE void coroutine_work(void)
{
	burn(0.0035);
}

NOINLINE void *thread_work(void *unused)
{
	burn(0.7);
	return unused;
}

static void coroutine(int self)
{
	for (;;) {
		coroutine_work();
		swapcontext(&coroutines[self], &scheduler);
	}
}

static void create(int i)
{
	getcontext(&coroutines[i]);
	coroutines[i].uc_stack = (stack_t){.ss_sp = memory[i] + BELOW, .ss_size = STACK};
	makecontext(&coroutines[i], (void (*)(void))coroutine, 1, i);
}

int main(void)
{
	pthread_attr_t attributes;
	pthread_t thread;
	memset(memory, PATTERN, sizeof memory);
	create(0);
	create(1);
	for (int turn = 0; turn < 200; turn++)
		swapcontext(&scheduler, &coroutines[turn % 2]);

	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, PTHREAD_STACK_MIN);
	if (pthread_create(&thread, &attributes, thread_work, NULL))
		return puts("FAIL: no thread with the minimum stack size"), 1;
	pthread_join(thread, NULL);

	for (int at = 0; at < BELOW; at++)
		if (memory[0][at] != PATTERN || memory[1][at] != PATTERN)
			return printf("FAIL: overwritten %d bytes below a coroutine stack\n", BELOW - at), 1;
	puts("ok");
}
