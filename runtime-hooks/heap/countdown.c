// Samples by bytes. Each gap is drawn from an exponential distribution, so a block's chance depends on its size
// alone: 1 - exp(-size / mean).
#include "base/random.h"
#include "runtime-hooks/heap/heap.h"

enum { FRACTION_BITS = 24 };

THREAD_LOCAL size_t bytes_until_sample;
static THREAD_LOCAL uint64_t random_state; // 0 until the thread has drawn its first gap

// In fixed point, since floating point would raise flags that the program can see.
static uint64_t log2_of(uint64_t value)
{
	uint64_t result = 63 - (uint64_t)__builtin_clzll(value), mantissa = value << (63 - result) >> 32;
	for (int bit = 0; bit < FRACTION_BITS; bit++) {
		mantissa = mantissa * mantissa >> 31;
		result = result << 1 | mantissa >> 32;
		mantissa >>= mantissa >> 32;
	}
	return result;
}

static size_t draw_gap(uint64_t mean)
{
	const uint64_t log_of_2 = 11629080; // with FRACTION_BITS
	uint64_t halvings = ((uint64_t)64 << FRACTION_BITS) - log2_of(random_next(&random_state) | 1);
	return mean == 1 ? 0 : 1 + (size_t)((unsigned __int128)mean * halvings * log_of_2 >> 2 * FRACTION_BITS);
}

bool countdown_restart(size_t size)
{
	uint64_t mean = heap_interval();
	if (!mean) {
		random_state = 0;
		bytes_until_sample = MIB;
		return false;
	}
	if (!random_state) {
		random_state = (agent_now() ^ (uint64_t)raw_syscall(SYS_gettid) << 40) | 1;
		bytes_until_sample = draw_gap(mean);
		if (countdown_passes(size))
			return false;
	}
	bytes_until_sample = draw_gap(mean);
	return true;
}

void countdown_forget(void)
{
	bytes_until_sample = random_state = 0;
}
