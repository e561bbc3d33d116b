// build: gcc -O2 -g $SRC -o $OUT
// expect: early_work 0.65
// expect: final_work 0.10
//
// Ends with _exit, so no atexit handler or destructor runs. The last 0.25 s of
// 1.25 s is in its own function, so a lost tail shows as well as a lost file.
#include <time.h>
#include <unistd.h>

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

NOINLINE void early_work(void)
{
	burn(1.0);
}
NOINLINE void final_work(void)
{
	burn(0.25);
}

int main(void)
{
	early_work();
	final_work();
	_exit(write(1, "ok\n", 3) != 3);
}
