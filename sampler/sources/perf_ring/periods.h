// The periods of the ring engine's clock.
//
// A fixed period falls into step with periodic work, so each is drawn anew every few samples. That reaches only
// the events that sonde opened itself. An inherited one keeps the period that its parent had at the fork, which
// is also the only way to sample threads that live for less than a period: their parent's is made shorter.
#pragma once

#include "base/containers/array.h"
#include "base/containers/map.h"
#include "sampler/sources/perf_ring/record.h"

// The events of one followed thread, one for each CPU.
struct clock_family;

// A zeroed one has no events.
struct periods {
	uint64_t asked;
	uint64_t draws;
	uint64_t next_retuning;
	struct map clocks;    // by event id
	struct map inherited; // the samples so far, by the id of an inherited event
	ARRAY(struct clock_family *) busy;
	bool is_of_cpus;
	bool redraws_sparingly; // where that would be most of the collector's cost
	bool has_seen_brief_threads;
	bool wants_renewal; // of all events, so that each thread has its own
};

uint64_t periods_draw(struct periods *periods);
// Each of the events has that period.
struct clock_family *periods_add(struct periods *periods, const int *events, size_t count, uint64_t period);
void periods_remove(struct periods *periods, struct clock_family *family);
// Of its first event.
uint64_t periods_present(const struct clock_family *family);
void periods_free(struct periods *periods);

// How much CPU time a sample stands for.
uint64_t periods_weigh(struct periods *periods, const struct ring_record *sample);
void periods_note_exit(struct periods *periods, const struct ring_record *exit, bool was_sampled);
// Call right after the samples until now have been weighed.
void periods_retune(struct periods *periods);
