// What `sonde stat` counts, run by run.
#pragma once

#include <stdio.h>

#include "pmu/events/counter.h"

typedef ARRAY(double) series_t; // a value for each run

struct counted_event {
	struct event event;
	struct counter counter;
	series_t values;
	double least_running_share;
};

struct missing_event {
	const char *name;
	struct error reason;
};

struct measurement {
	char *command;
	ARRAY(struct counted_event) events;
	ARRAY(struct missing_event) missing; // of the default ones
	series_t elapsed;                    // ns
	int exit_status;                     // of the last run, as a shell gives it
	bool is_interrupted;                 // by a signal, which the command may have outlived
};

// measure.c. Each adds one run, or tells the user why it cannot.
bool measure_command(struct measurement *measurement, char **command);
bool measure_process(struct measurement *measurement, int pid, uint64_t duration);

// print.c
void measurement_print_text(const struct measurement *measurement, FILE *out);
void measurement_print_json(const struct measurement *measurement, FILE *out);
