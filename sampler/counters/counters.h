// Reads the counters now and then, and logs those that have changed.
#pragma once

#include "base/map.h"
#include "sampler/counters/reading.h"

struct collector;

struct logged_counter {
	uint64_t bits; // as last logged
	bool is_logged;
	double total;
	uint64_t total_time; // 0 before the first reading
};

struct counters {
	struct counter_sink sink;
	struct collector *collector;
	uint64_t last_read;
	ARRAY(struct logged_counter) logged;
	struct map index;
	uint64_t cpu_ticks[2]; // in user code and in the kernel, of all processes so far
};

// Call right after a flush, whose time the values get.
void counters_read(struct collector *collector);
void counters_free(struct counters *counters);

// system.c: the Process, Processor and Network Interface categories.
void counters_read_system(struct counters *counters);
