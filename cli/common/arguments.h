// Option parsing that all commands share. Whatever fails here has told the user why.
#pragma once

#include <getopt.h>

#include "pmu/events/event.h"

enum { ARGUMENTS_END = -1, ARGUMENT_WRONG = '?' };

struct arguments {
	int count;
	char **values;       // values[0] is the command's name
	const char *letters; // as for getopt; a leading '+' stops at the first operand
	const struct option *options;
	const char *usage;
};

// The next option's `val`, with its value in optarg. At 'h' it prints the usage and exits.
int arguments_next(const struct arguments *arguments);
bool arguments_number(const char *option, uint64_t least, uint64_t most, uint64_t *number);
// From 1, with K, M or G for powers of 1024.
bool arguments_bytes(const char *option, uint64_t most, uint64_t *bytes);
bool arguments_duration(const char *option, uint64_t *duration);
bool arguments_events(events_t *events);
bool arguments_percent(const char *option, double most, double *percent);
// The value of -p, into a variable that is 0 unless that was given before.
bool arguments_pid(int *pid);
