// known_loop MILLIONS: runs that many million instructions, shared 6:3:1 among three functions.
#include "work.h"

// Two instructions a round. Aligned, so that a round takes a real CPU equally long in each function.
#ifdef __aarch64__
#define LOOP "1: subs %0, %0, #1; b.ne 1b"
#else
#define LOOP "1: dec %0; jnz 1b"
#endif

#define FUNCTION(name) \
	NOINLINE static void name(long instructions) \
	{ \
		long rounds = instructions / 2; \
		__asm__ volatile(".p2align 6; " LOOP : "+r"(rounds) : : "cc"); \
	}

FUNCTION(six)
FUNCTION(three)
FUNCTION(one)

int main(int count, char **arguments)
{
	CHECK(count == 2);
	for (long left = strtol(arguments[1], NULL, 10); left > 0; left -= 200) {
		six(120000000);
		three(60000000);
		one(20000000);
	}
}
