// Reads the counters now and then, and logs those that have changed.
#pragma once

#include "base/containers/map.h"
#include "sampler/sources/counters/reading.h"

struct collector;

struct logged_counter {
	uint64_t bits; // as last logged
	bool is_logged, is_defined;
	double total;
	uint64_t total_time; // 0 before the first reading
};

// A reading that a program has sent. It owns its texts.
typedef ARRAY(struct counter_reading) counter_readings_t;

struct counters {
	struct counter_sink sink;
	struct collector *collector;
	uint64_t last_read;
	ARRAY(struct logged_counter) logged;
	struct map index;
	counter_readings_t reported;
	struct map owners;     // the pid that reported each name first
	uint64_t cpu_ticks[2]; // in user code and in the kernel, of all processes so far
};

// Call right after a flush, whose time the values get.
void counters_read(struct collector *collector);
// Keeps a program's own counter for counters_log_reported, which is also called right after a flush.
void counters_take_reported(struct collector *collector, int pid, const struct counter_reading *reading);
void counters_log_reported(struct collector *collector);
// For a new log.
void counters_restart(struct counters *counters);
void counters_free(struct counters *counters);

// system.c: the Process, Processor and Network Interface categories.
void counters_read_system(struct counters *counters);
