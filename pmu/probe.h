// Finds the best clock that this machine allows this user.
#pragma once

#include "pmu/task_clock.h"

struct clock_choice {
	enum clock_source source;
	uint64_t switch_cost;  // what the clock adds to each context switch, in ns; 0 if the user insists on it
	char description[200]; // what it is, and why nothing better
};

// Starts from `usual`, or from the one that SONDE_CLOCK in the environment names, but from none above `best`.
struct clock_choice probe_clock(enum clock_source best, enum clock_source usual);

int probe_paranoid_level(void);
