// A seccomp filter that this process has inherited may answer a system call by killing it.
#pragma once

#include <stdbool.h>

// Makes the calls in a child, if there is a filter.
bool seccomp_kills_for(void (*make_calls)(void));
// For process_vm_readv or process_vm_writev. Only the first call tries.
bool seccomp_kills_for_vm_calls(void);
