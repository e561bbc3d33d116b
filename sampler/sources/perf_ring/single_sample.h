// One sample of one running thread, for a snapshot. The event turns itself off after that, and sends no signal.
#pragma once

#include "sampler/sources/perf_ring/record.h"

// A zeroed one is closed.
struct single_sample {
	struct perf_event_mmap_page *control;
	struct event_group group;
};

// Returns 0 or an errno, which is ENOMEM if there is no locked memory left.
int single_sample_open(struct single_sample *sample, int tid, bool sees_kernel);
// NULL until the thread has run. The caller frees it.
struct ring_record *single_sample_take(const struct single_sample *sample);
void single_sample_close(struct single_sample *sample);
