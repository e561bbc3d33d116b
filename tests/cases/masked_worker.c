// build: gcc -O2 -g -pthread $SRC -o $OUT
// expect: masked_work 0.65
// expect: main_work 0.10
//
// Like many libraries, this starts its worker with every signal blocked. The
// worker uses 1.2 s of CPU; the main thread uses 0.3 s and then only waits.
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <time.h>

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

NOINLINE void masked_work(void)
{
	burn(1.2);
}
NOINLINE void main_work(void)
{
	burn(0.3);
}

static void *worker(void *unused)
{
	sigset_t mask;
	masked_work();
	pthread_sigmask(SIG_BLOCK, NULL, &mask);
	if (!sigismember(&mask, SIGPROF) || !sigismember(&mask, SIGTERM) || !sigismember(&mask, SIGRTMIN))
		return "the worker's signal mask does not read back as it was set";
	return unused;
}

int main(void)
{
	sigset_t all, old;
	pthread_t thread;
	void *error;
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &old);
	pthread_create(&thread, NULL, worker, NULL);
	pthread_sigmask(SIG_SETMASK, &old, NULL);
	main_work();
	pthread_join(thread, &error);
	if (error)
		return printf("FAIL: %s\n", (char *)error), 1;
	puts("ok");
}
