// The collector's end of link.h: takes in the agents of a process tree, and notices when their processes end.
#pragma once

#include "base/error.h"
#include "sampler/pipeline/processes.h"
#include "sampler/protocol/link.h"

struct listener;

struct listener *listener_open(struct error *error);
// The value for LINK_VARIABLE. The caller frees it.
char *listener_variable(const struct listener *listener, const struct agent_settings *settings);
void listener_serve(struct listener *listener, struct collector *collector);

// Returns at the deadline, or as soon as there is something to pass on or one of two others is readable. Gives
// a bit for each of those that is.
unsigned listener_wait(struct listener *listener, uint64_t deadline, const int others[2]);
// Passes on what has happened.
void listener_pass_on(struct listener *listener);
void listener_close(struct listener *listener);
