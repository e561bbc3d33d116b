// build: gcc -O2 -g -fno-optimize-sibling-calls $SRC -o $OUT
// expect: leaf_work 0.90
// expect: via_recursion 0.40
// expect: via_big_frame 0.40
// expect: main 0.90
//
// The same leaf is reached for 0.7 s under 1000 small frames and for 0.7 s
// under one 256 KB frame. Only a stack that reaches its root tells them apart.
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

NOINLINE int leaf_work(void)
{
	burn(0.7);
	return 0;
}

NOINLINE int descend(int depth)
{
	volatile char frame[100] = {1};
	return (depth ? descend(depth - 1) : leaf_work()) + frame[0];
}

NOINLINE int hold_big_frame(void)
{
	volatile char frame[256 << 10];
	frame[0] = 7;
	return leaf_work() + frame[0];
}

NOINLINE int via_recursion(void)
{
	return descend(999);
}
NOINLINE int via_big_frame(void)
{
	return hold_big_frame();
}

int main(void)
{
	if (via_recursion() != 1000 || via_big_frame() != 7)
		return puts("FAIL: a frame was overwritten"), 1;
	puts("ok");
}
