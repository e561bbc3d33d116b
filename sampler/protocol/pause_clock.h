// A clock that stands still while a recording is paused. It is one word, which the program and the collector
// may both change. The low bit says that it is paused. The rest is then its reading, and otherwise all the time
// for which it has been paused.
#pragma once

#include <stdatomic.h>

#include "base/common.h"

typedef _Atomic uint64_t pause_clock_t;

static inline bool pause_clock_is_paused(const pause_clock_t *clock)
{
	return atomic_load_explicit(clock, memory_order_relaxed) & 1;
}

static inline uint64_t pause_clock_read(const pause_clock_t *clock, uint64_t now)
{
	uint64_t word = atomic_load_explicit(clock, memory_order_relaxed);
	return word & 1 ? word >> 1 : now - (word >> 1);
}

static inline void pause_clock_set(pause_clock_t *clock, bool is_paused, uint64_t now)
{
	uint64_t word = atomic_load(clock);
	while ((word & 1) != is_paused &&
	       !atomic_compare_exchange_weak(clock, &word, saturating_sub(now, word >> 1) << 1 | is_paused))
		;
}
