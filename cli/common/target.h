// The running processes that were named with -p, and the wait for their end.
#pragma once

#include "base/containers/array.h"

struct watched_process {
	int pid;
	int ending; // becomes readable when it ends; -1 if the kernel cannot do that
};

struct target {
	ARRAY(struct watched_process) living;
	int signals; // becomes readable on SIGINT, SIGTERM or SIGHUP
	uint64_t deadline;
	char command[1024]; // of the first
};

// Tells the user if it is not.
bool is_process(int pid);

// With no pids, only the user or the deadline ends the wait. Tells the user why it fails.
bool target_open(struct target *target, const int *pids, size_t count);
// Waits until that time at the latest. Returns false once all the processes have ended, the deadline has
// passed, or the user has interrupted.
bool target_wait(struct target *target, uint64_t until);
void target_close(struct target *target);
