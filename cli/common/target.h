// A running process that was named with -p.
#pragma once

#include "base/common.h"

struct target {
	int pid;
	int ending;  // becomes readable when it ends; -1 if the kernel cannot do that
	int signals; // becomes readable on SIGINT, SIGTERM or SIGHUP
	uint64_t deadline;
	char command[1024];
};

// `duration` is 0 for no limit. Tells the user why it fails.
bool target_open(struct target *target, int pid, uint64_t duration);
// Waits until that time at the latest. Returns false once the process has ended, the duration is over, or the
// user has interrupted.
bool target_wait(const struct target *target, uint64_t until);
void target_close(struct target *target);
