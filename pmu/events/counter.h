// Counts one event over some threads and all that they start.
#pragma once

#include "pmu/events/event.h"

struct counter {
	struct event_group group;
	ARRAY(int) descriptors; // for each thread, one for each kind of core
};

struct count {
	double value; // scaled up for the time that it was not running
	double running_share;
};

// For an event that event_try has accepted.
struct counter counter_for(const struct event *event);
// With `from_exec`, counting starts when the thread next executes a program. Returns 0 or an errno.
int counter_add_thread(struct counter *counter, int tid, bool from_exec);
struct count counter_read(const struct counter *counter);
// Forgets the threads.
void counter_close(struct counter *counter);
