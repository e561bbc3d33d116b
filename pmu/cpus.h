// The CPUs that this machine has.
#pragma once

#include "base/containers/array.h"

#define PRESENT_CPUS_FILE "/sys/devices/system/cpu/present"

typedef ARRAY(int) cpus_t;

// `file` is PRESENT_CPUS_FILE. Without it, this gives every CPU that could be plugged in, which in a virtual
// machine can be hundreds more. The numbers ascend. The caller frees them.
cpus_t cpus_listed_in(const char *file);
