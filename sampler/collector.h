// Polls the sources and writes the log. It runs on one thread, in `sonde record` or in the program.
#pragma once

#include "sampler/pipeline/processes.h"
#include "sampler/pipeline/setup.h"
#include "sampler/protocol/notifier.h"
#include "sampler/sources/perf_ring/perf_ring.h"

struct collector *collector_create(const struct collector_setup *setup);

void collector_note(struct collector *collector, const char *text);
// For a collector in the program, whose agent has no clocks just now. The log then has samples of both kinds.
void collector_change_sampling(struct collector *collector, struct sampling sampling, const char *engine);

// Whether a log that ended now would lack no name or line.
bool collector_has_all_names(struct collector *collector);
// Completes the log and goes on in another, with no gap. Returns the errno with which the first failed, or 0.
int collector_rotate(struct collector *collector, struct output *output);

// Does what is due, and returns when it should be called again.
uint64_t collector_step(struct collector *collector);
// The errno with which writing the log has failed, or 0.
int collector_failure(const struct collector *collector);

struct collector_result {
	int failure;
	uint64_t samples, dropped, unsampled_processes, duration, cpu_used;
};

struct collector_result collector_so_far(const struct collector *collector);

// Tells the agents to stop, completes the log, and frees the collector. `cpu_of_ended` is the CPU time of the
// processes that have ended, if the caller knows it better than the collector can.
struct collector_result collector_finish(struct collector *collector, uint64_t cpu_of_ended);
