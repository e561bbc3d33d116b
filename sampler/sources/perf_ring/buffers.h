// The kernel's buffer of each CPU, and the queue into which they are emptied.
//
// A sample takes 64 KB of a buffer however small its stack, so one fills while the collector reads a symbol
// table. A thread of their own therefore empties them.
#pragma once

#include "base/containers/array.h"
#include "sampler/sources/perf_ring/record.h"

struct buffers;
typedef ARRAY(struct ring_record *) ring_records_t;

extern const struct event_group nothing_counted;

struct buffer_drops {
	uint64_t by_limit, queue_full;
};

// `most_samples` bounds those in the queue, unless it is 0. Gives NULL and an errno on failure.
struct buffers *buffers_open(const struct event_group *group, uint64_t most_samples, int *failure);
void buffers_close(struct buffers *buffers);

size_t buffers_cpu_count(const struct buffers *buffers);
// The event to which others of that CPU send their output, or -1 if the CPU is absent.
int buffers_event_of(const struct buffers *buffers, size_t cpu);

// Appends what has happened until now, in order. The caller frees each. Returns the drops since the last call.
struct buffer_drops buffers_take(struct buffers *buffers, ring_records_t *records);
