// How an agent hands a busy thread's user time to a perf buffer of the collector's, which takes no signal.
//
// Under a hypervisor, signalling a thread costs as much again as the timer's interrupt. The kernel's own copy
// of a shallow stack holds all that the handler's would. The thread's CPU timer goes on, for its kernel time,
// and at each tick the handler checks that the buffer still serves.
#pragma once

#include <stdatomic.h>

#include "base/common.h"

enum { THREAD_RING_LEAST_COPY = 16 << 10, THREAD_RING_MOST_COPY = 64 << 10 };

// Each is set by the side that is named.
enum thread_ring_state {
	THREAD_RING_NONE,   // collector, once it has refused or closed it; agent, to withdraw its request
	THREAD_RING_WANTED, // agent
	THREAD_RING_OPEN,   // collector
	THREAD_RING_USED,   // agent, which has closed its own event
	THREAD_RING_UNFIT,  // collector, for a stack that the copy did not hold
	THREAD_RING_LEFT,   // agent
};

struct thread_ring {
	_Atomic uint32_t state;
	_Atomic uint32_t copy_size;    // that the agent wants
	_Atomic uint64_t since, until; // the samples between them count; each is 0 until it is known
	_Atomic int64_t time_left;     // the CPU time that the buffer has room for; the collector renews it
	_Atomic uint64_t signal_frame; // of the latest tick; a sample just below is of the handler
};

static inline bool thread_ring_change(struct thread_ring *ring, uint32_t from, uint32_t to)
{
	return atomic_compare_exchange_strong(&ring->state, &from, to);
}
