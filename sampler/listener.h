// The collector's end of link.h: takes in the agents of a process tree, and notices when their processes end.
#pragma once

#include "sampler/agent/agent.h"
#include "sampler/collector.h"

struct listener;

struct listener *listener_open(struct error *error);
// The value for LINK_VARIABLE. The caller frees it.
char *listener_variable(const struct listener *listener, const struct agent_settings *settings);
void listener_serve(struct listener *listener, struct collector *collector);

// Passes on whatever happens before the deadline, returning as soon as something has, or `other` is readable.
// Says whether it is.
bool listener_wait(struct listener *listener, uint64_t deadline, int other);
void listener_close(struct listener *listener);
