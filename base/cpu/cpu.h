// What differs between CPUs below the unwinder: system calls and the kernel's sizes.
#pragma once

#include <stddef.h>

#if defined(__x86_64__)
#include "base/cpu/cpu_x86_64.h"
#elif defined(__aarch64__)
#include "base/cpu/cpu_aarch64.h"
#else
#error "sonde runs on x86-64 and aarch64 only"
#endif
