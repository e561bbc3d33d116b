// The events whose names come from outside sonde: a CPU's own, through libpfm4, and the kernel's tracepoints.
#pragma once

#include "base/error.h"
#include "pmu/event_group.h"

struct listed_event {
	const char *name, *description;
	bool is_unit_mask; // of the latest event that was none
};

typedef void event_visitor(void *context, const struct listed_event *event);

enum lookup { LOOKUP_FOUND, LOOKUP_UNKNOWN, LOOKUP_FAILED }; // only the last sets the error

// native_events.c. A name is [PMU::]EVENT[:UNIT_MASK]...[:MODIFIER=VALUE]...
enum lookup native_event_find(const char *name, struct event_code *code, struct error *error);
void native_events_each(event_visitor *visit, void *context);
// The CPU model whose events libpfm4 offers, or NULL.
const char *native_events_model(void);

// tracepoints.c. A name is SYSTEM:EVENT.
bool tracepoint_find(const char *name, struct event_code *code);
// Where its raw record has the field, which is given as its format declares it, such as "pid_t pid". Or -1.
int tracepoint_field_offset(const char *name, const char *field);
void tracepoints_each(event_visitor *visit, void *context);
// Why none can be found and what would help, or NULL if they can.
const char *tracepoints_obstacle(void);
