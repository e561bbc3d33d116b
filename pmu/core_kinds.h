// The PMUs of this machine's cores.
#pragma once

#include "pmu/event_group.h"

#define PMU_FOLDER "/sys/bus/event_source/devices"

// `folder` is PMU_FOLDER. The count is 0 on a machine without a PMU.
struct core_kinds core_kinds_in(const char *folder);

// The kinds that a group has to be opened for: one unless it uses a PMU, or one of its events names its kind.
struct core_kinds core_kinds_for(const struct event_code *codes, size_t count, struct core_kinds machine);
