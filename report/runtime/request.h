// What a command wants of a log's runtime events. A zeroed one asks for the sums alone, whose size does not
// grow with the log.
#pragma once

#include <stdio.h>

#include "base/containers/array.h"

// A reader refuses what would take more, by an estimate that counts so much for each entry of a table.
#define MOST_MEMORY (UINT64_C(4) << 30)
enum { BYTES_PER_ENTRY = 160 };

// What the profile's rows add up.
enum weight {
	WEIGHT_SAMPLES,
	WEIGHT_BYTES,
	WEIGHT_OBJECTS,
	WEIGHT_LOCK_WAITS,
	WEIGHT_THROWS,
	WEIGHT_LIVE,
	WEIGHT_PEAK,
	WEIGHT_COUNT
};

static inline bool weight_is_moment(enum weight weight)
{
	return weight == WEIGHT_LIVE || weight == WEIGHT_PEAK;
}

static inline bool weight_is_bytes(enum weight weight)
{
	return weight == WEIGHT_BYTES || weight_is_moment(weight);
}

extern const char *const weight_names[WEIGHT_COUNT];
// WEIGHT_SAMPLES for a name that is no runtime event's.
enum weight weight_named(const char *name);

struct runtime_request {
	enum weight weight;
	bool keeps_series;     // every pause and every value of a counter
	bool finds_paths;      // to what grows between heapshots
	bool skips_recursion;  // sum up `outermost_time`
	bool counts_addresses; // of hits, in place of building their stacks; and locks go by theirs

	// As for mprof-report.
	bool keeps_traces, lists_events;
	uint64_t trace_frames;
	uint64_t thread; // 0 for all
	ARRAY(uint64_t) tracked;
	uint64_t found_size;
	const char *found_name;
	FILE *remarks; // for what is said while reading, or NULL
};
