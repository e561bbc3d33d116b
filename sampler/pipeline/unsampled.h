// Finds the processes that no source samples, and says why.
#pragma once

#include "base/containers/map.h"
#include "base/system/clock.h"

struct collector;

struct expected_process {
	int pid;
	uint64_t time;
	bool keeps_agent;
	bool is_gone;
	bool needs_ring; // and has not been tried with it
	char *program;
	// For one that no agent announced.
	const char *cause;
	clockid_t cpu_clock;
	uint64_t found, cpu_seen;
};

struct unsampled {
	ARRAY(struct expected_process) expected;
	struct map last_hello;  // by pid
	struct map descendants; // at the last search
	uint64_t last_search, count;
};

void unsampled_expect(struct collector *collector, int pid, uint64_t time, const char *program,
                      bool keeps_agent);
void unsampled_cancel(struct collector *collector, int pid);
// Lists the programs that will not say hello any more.
void unsampled_review(struct collector *collector, uint64_t now, bool is_last);
// descendants.c. Expects the processes in the tree that nothing has reported.
void descendants_search(struct collector *collector, uint64_t now);
