// What the kernel lets this process do beyond an ordinary user's rights. Being uid 0 says nothing about that:
// a container's root lacks most capabilities.
#pragma once

#include <linux/capability.h>

#include "base/common.h"

// Over the processes of its own user namespace.
bool has_capability(unsigned capability);
// In the initial user namespace, which is what counts for perf_event and locked memory.
bool has_machine_capability(unsigned capability);

// kernel.yama.ptrace_scope, or -1 without Yama.
int yama_scope(void);

// Why sonde cannot read a thread's stack while it is blocked, and what would lift that. NULL if it can.
const char *blocked_stacks_obstacle(int tid);
