// allocations pairs: prints the least time that a malloc and a free took, over many brief rounds.
// allocations keep|free COUNT: allocates so many blocks, and waits to be killed.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/system/clock.h"

enum { SIZE = 32, ROUNDS = 2000, PAIRS_IN_ROUND = 1000 };

static void *allocate(void)
{
	void *block = malloc(SIZE);
	__asm__ volatile("" : : "r"(block) : "memory");
	return block;
}

int main(int count, char **arguments)
{
	if (count > 2) {
		// NOLINTNEXTLINE(clang-analyzer-unix.Malloc): they are meant to stay
		for (long left = strtol(arguments[2], NULL, 10); left; left--) {
			void *block = allocate();
			if (strcmp(arguments[1], "free") == 0)
				free(block);
		}
		return pause();
	}
	uint64_t least = UINT64_MAX;
	for (int round = 0; round < ROUNDS; round++) {
		uint64_t start = clock_now();
		for (int i = 0; i < PAIRS_IN_ROUND; i++)
			free(allocate());
		least = min_u64(least, clock_now() - start);
	}
	printf("ns %.2f\n", (double)least / PAIRS_IN_ROUND);
}
