// What can be printed from a profile.
#pragma once

#include <stdio.h>

#include "report/format.h"
#include "report/profile.h"

struct view {
	const struct profile *profile;
	struct filter filter;
	size_t most_rows; // of each table
	bool sorts_by_total;
	FILE *out;
};

// A time or a count, as that event has it. Outside MODE_EVENT, event 0 is time.
struct short_text format_weight(const struct profile *profile, size_t event, uint64_t weight);
// How wide a column of those has to be.
int weight_width(const struct profile *profile);

// What was profiled, and how far the profile can be trusted.
void view_quality(const struct view *view);
// Self and total time by function. For wall-clock time, also by state.
void view_functions(const struct view *view);
void view_lines(const struct view *view);
void view_threads(const struct view *view);
// Blocked time by kind of wait and innermost callers.
void view_waits(const struct view *view);
// The same for the threads that slept throughout.
void view_sleepers(const struct view *view);

// One line for each stack, with a whole number of sampling periods.
void export_folded(const struct view *view, bool with_threads);
