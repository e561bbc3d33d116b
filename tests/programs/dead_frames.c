// Blocks in a function without a frame. Its callers' locals still hold the frames of calls that have returned.
// Built with -DLIBRARY it is those callers, and the program reaches each through the PLT and through a pointer.
#include <sys/syscall.h>
#include <time.h>

#include "work.h"

#define EACH_SIZE(X) X(16) X(32) X(48) X(64) X(80) X(96) X(112) X(128) X(272) X(288) X(304) X(320)

#ifdef LIBRARY
NOINLINE static void in_leaf(void)
{
	static const struct timespec time = {.tv_nsec = 10000000};
#ifdef __aarch64__
	__asm__ volatile("mov x8, %0; mov x0, %1; mov x1, 0; svc 0"
	                 :
	                 : "i"(SYS_nanosleep), "r"(&time)
	                 : "x0", "x1", "x8", "memory");
#else
	long number = SYS_nanosleep;
	__asm__ volatile("syscall" : "+a"(number) : "D"(&time), "S"(0) : "rcx", "r11", "memory");
#endif
}

#define DEFINE(size) \
	void wait_above_##size(void) \
	{ \
		char untouched[size]; \
		in_leaf(); \
		__asm__ volatile("" : : "r"(untouched)); \
	}
EACH_SIZE(DEFINE)
#else
#define DECLARE(size) void wait_above_##size(void);
EACH_SIZE(DECLARE)

static void returned_from_pointer(int depth);
static void (*volatile descend)(int) = returned_from_pointer;

NOINLINE static void returned_from_pointer(int depth)
{
	volatile long a = 0, b = 0, c = 0, d = 0;
	if (depth)
		descend(depth - 1);
	a = b + c + d;
}

NOINLINE static void returned_from_name(int depth)
{
	volatile long a = 0, b = 0, c = 0, d = 0;
	if (depth)
		returned_from_name(depth - 1);
	a = b + c + d;
}

NOINLINE static void by_name(void)
{
#define BY_NAME(size) returned_from_name(30), wait_above_##size();
	EACH_SIZE(BY_NAME)
	NO_TAIL_CALL();
}

NOINLINE static void by_pointer(void)
{
#define POINTER(size) wait_above_##size,
	static void (*volatile const waits[])(void) = {EACH_SIZE(POINTER)};
	for (size_t i = 0; i < sizeof waits / sizeof *waits; i++)
		descend(30), waits[i]();
	NO_TAIL_CALL();
}

int main(void)
{
	for (int round = 0; round < 3; round++) {
		by_name();
		by_pointer();
	}
}
#endif
