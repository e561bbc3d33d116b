// The PMUs of this machine's cores.
#pragma once

#include "pmu/event_group.h"

#define PMU_FOLDER "/sys/bus/event_source/devices"

// `folder` is PMU_FOLDER. The count is 0 on a machine without a PMU.
struct core_kinds core_kinds_in(const char *folder);

// The kinds that an event could be opened for: one if it uses no PMU, or names its kind.
struct core_kinds core_kinds_for(const struct event_code *code, struct core_kinds machine);
// Those on which two events can count together. The count is 0 if there is none.
struct core_kinds core_kinds_shared(struct core_kinds left, struct core_kinds right);
