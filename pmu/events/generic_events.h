// The events that have the same name on every CPU.
#pragma once

#include "pmu/event_group.h"

struct generic_event {
	const char *name, *alias; // the alias may be ""
	uint32_t type;
	uint64_t config;
	uint64_t usual_rate; // roughly how many a second a busy thread has
	const char *description;
};

// Ends with one that has no name.
extern const struct generic_event generic_events[];

const struct generic_event *generic_event_named(const char *name);
const struct generic_event *generic_event_of(const struct event_code *code);
