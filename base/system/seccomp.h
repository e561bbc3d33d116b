// A seccomp filter that this process has inherited may answer a system call by killing it.
#pragma once

#include <stdbool.h>

// If there is a filter, the first of these tries the calls in a child.
// For process_vm_readv or process_vm_writev.
bool seccomp_kills_for_vm_calls(void);
bool seccomp_kills_for_perf_event(void);
