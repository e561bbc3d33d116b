// What the two files of the .mlpd encoder share.
#pragma once

#include "writer/encoder.h"
#include "writer/mlpd/format.h"

struct mlpd_thread {
	uint64_t id;
	int64_t unwritten[STATE_COUNT]; // weight that has not yet made a whole hit
	struct log_sample open_wait;    // its stack is 0 if there is none
	uint64_t wait_counted_until;
	bool ended;
};

// Hits a period apart.
struct run {
	uint64_t time, thread, hits;
	uint32_t stack, state_marker;
	// While it is being written. All frames but the innermost are the same bytes in every hit.
	uint64_t address, innermost, outermost;
	size_t frame_count, frames_at, frames_size;
};

struct mlpd_state {
	struct event_buffer hits;
	bytes_t out, frames;
	ARRAY(struct run) runs;
	ARRAY(struct lowered_method) methods; // of the stack being written, innermost first
	struct map threads;                   // by log id
	struct map methods_by_name;           // those that events have defined
	uint64_t managed_size, last_counter;
	uint64_t totals[TOTAL_COUNT];
	bool has_waits;
};

// encoder.c
void mlpd_close_buffer(struct log *log, struct event_buffer *buffer);

// hits.c
void mlpd_put_sample(struct log *log, const struct log_sample *sample);
void mlpd_put_open_wait(struct log *log, const struct log_sample *wait);
void mlpd_place_method(struct log *log, struct runtime_event *definition);
// Hits after that time wait for the next call, unless `takes_all` moves them up to it.
void mlpd_write_hits(struct log *log, uint64_t until, bool takes_all);
