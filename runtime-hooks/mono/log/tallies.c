// What the hooks count in passing, for the counters.
#include "runtime-hooks/mono/log/hooks.h"

enum { SHARD_BITS = 4, TALLY_SHARDS = 1 << SHARD_BITS };

// Several copies, since all threads may be allocating.
static struct {
	_Alignas(64) _Atomic uint64_t of[TALLY_COUNT];
} tallies[TALLY_SHARDS];

void tally_add(enum tally tally, uint64_t amount)
{
	size_t shard = hash_bits((uintptr_t)__builtin_thread_pointer(), SHARD_BITS);
	atomic_fetch_add_explicit(&tallies[shard].of[tally], amount, memory_order_relaxed);
}

static _Atomic int waiters, most_waiters;

void tally_change_waiters(int change)
{
	int now = atomic_fetch_add(&waiters, change) + change;
	for (int most = most_waiters; now > most && !atomic_compare_exchange_weak(&most_waiters, &most, now);)
		;
}

double tally_sum(enum tally tally)
{
	uint64_t sum = 0;
	for (size_t i = 0; i < TALLY_SHARDS; i++)
		sum += tallies[i].of[tally];
	return (double)sum;
}

double tally_most_waiters(void)
{
	return most_waiters;
}
