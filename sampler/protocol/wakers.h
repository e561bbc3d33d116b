// Who ends a wait. The kernel does not tell that without privileges, so the collector names what a thread is
// waiting on, and the agent's wrappers note the thread that then signals it, writes to it or reads from it.
#pragma once

#include <stdatomic.h>

#include "base/common.h"

enum { WAKER_SET_BITS = 9, WAKER_SET_SIZE = 2, WAKERS_KEPT = 4, SIGNALS_KEPT = 8 };

struct waker_slot {
	_Atomic uint64_t key;               // 0 for a free slot
	_Atomic uint32_t count;             // of the wakes so far
	uint32_t waiters;                   // the collector's own count
	_Atomic uint32_t tids[WAKERS_KEPT]; // of the latest wakers, by `count`
};

struct wakers {
	_Alignas(64) struct waker_slot sets[1 << WAKER_SET_BITS][WAKER_SET_SIZE];
	// The sender of a signal cannot be known beforehand, so each notes all that it sends.
	struct {
		_Atomic uint64_t time;
		_Atomic uint32_t tid, target;
	} signals[SIGNALS_KEPT];
	_Atomic uint32_t signal_count;
};

// The two futex words of a condition variable share a key.
static inline uint64_t waker_key_of_futex(uint64_t address)
{
	return address & ~(uint64_t)7;
}

static inline uint64_t waker_key_of_descriptor(int descriptor, bool is_written)
{
	return UINT64_C(1) << 63 | (uint64_t)is_written << 32 | (uint32_t)descriptor;
}

static inline struct waker_slot *waker_set_of(struct wakers *wakers, uint64_t key)
{
	return wakers->sets[hash_bits(key, WAKER_SET_BITS)];
}
