// The ring engine: the kernel samples a process into perf's buffers, with nothing loaded into it.
#pragma once

#include "base/error.h"
#include "sampler/sources/perf_ring/buffers.h"
#include "sampler/sources/perf_ring/periods.h"

struct ring;

// The group that samples CPU time.
struct event_group ring_clock(uint64_t period, bool sees_kernel);

// Takes next to nothing until it follows a process. `varies_period` is for the group of ring_clock.
struct ring *ring_create(const struct event_group *group, bool varies_period, uint64_t most_samples);
void ring_free(struct ring *ring);
const struct event_group *ring_group(const struct ring *ring);

// Samples the process's threads and all that they start, from now or from its next exec.
bool ring_follow(struct ring *ring, int pid, bool from_exec, struct error *error);
// Gives each thread of these processes events of its own, and closes all others. Does nothing if any of the
// processes refuses.
void ring_follow_afresh(struct ring *ring, const int *pids, size_t count);
// NULL unless the period varies.
struct periods *ring_periods(struct ring *ring);
// See buffers_take.
struct buffer_drops ring_take(struct ring *ring, ring_records_t *records);
// Lets go of the threads that have ended, with all that they started.
void ring_sweep(struct ring *ring);

// What the first event has counted so far, sampled or not, and for how long it was enabled and running.
struct ring_totals {
	uint64_t counted, enabled, running;
};
struct ring_totals ring_totals(const struct ring *ring);
