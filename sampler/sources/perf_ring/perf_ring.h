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
// The same for one thread. Does nothing if that is followed in that way already.
bool ring_follow_thread(struct ring *ring, int tid, bool from_exec, struct error *error);
// Samples whatever runs on each CPU, or only the cgroup whose folder that is. Returns 0 or an errno.
int ring_follow_cpus(struct ring *ring, const char *cgroup);
bool ring_follows_cpus(const struct ring *ring);

// Gives each thread of these processes, and each of these threads, events of its own, and closes all others
// that do not wait for an exec. Does nothing if any of them refuses.
typedef ARRAY(int) ids_t;
void ring_follow_afresh(struct ring *ring, const ids_t *pids, const ids_t *tids);
// A thread can have inherited events and got more. Those that were opened later have the higher number, and
// those of an attempt that failed have 0.
uint64_t ring_set_of(const struct ring *ring, uint64_t event_id);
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
