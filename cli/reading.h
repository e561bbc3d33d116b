// What the commands that read a log share. Whatever fails here has told the user why.
#pragma once

#include "cli/arguments.h"
#include "report/views.h"

#define STATE_OPTION_HELP \
	"      --state STATES    only running, runnable (waiting for a CPU) or blocked\n" \
	"                        time, or on-cpu or off-cpu; several with commas\n"

bool reading_parse_states(const char *text, struct filter *filter);
// The log named by the operands left after the options, or the default one.
const char *reading_log_path(const struct arguments *arguments);
struct profile *reading_open(const char *path, const struct filter *filter);
// Returns the exit status.
int reading_close_output(FILE *out, const char *name);
