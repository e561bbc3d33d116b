// Reads the counters now and then, and logs those that have changed.
#pragma once

#include "sampler/pipeline/state.h"

struct logged_counter {
	uint64_t bits; // as last logged
	bool is_logged, is_defined;
	double total;
	uint64_t total_time; // 0 before the first reading
};

// A reading that a program has sent. It owns its texts.
typedef ARRAY(struct counter_reading) counter_readings_t;

struct counters {
	struct source source;
	struct counter_sink sink;
	uint64_t last_read;
	ARRAY(struct logged_counter) logged;
	struct map index;
	counter_readings_t reported;
	struct map owners; // the pid that reported each name first
	struct cpu_times {
		uint64_t user, system;
	} cpu_times; // of all processes so far; each process has its own too
};

// system.c: the Process, Processor and Network Interface categories.
void counters_read_system(struct counters *counters);
