// Compares the own time of each function and region between two sets of runs. docs/benchmarks.md has the
// method.
#pragma once

#include <stdio.h>

#include "base/containers/map.h"
#include "report/analysis/statistics.h"
#include "report/model/profile.h"
#include "report/text/terminal.h"

enum side { BEFORE, AFTER, SIDES };

enum verdict { VERDICT_UNKNOWN, VERDICT_NO_CHANGE, VERDICT_FASTER, VERDICT_SLOWER };

// After against before. A ratio of 1 is no change, and INFINITY is something new.
struct change {
	double ratio;
	struct interval interval;
	enum verdict verdict; // if that is unknown, so is the interval
};

struct compared {
	char *name;
	bool is_region;
	ARRAY(double) weights[SIDES]; // by run
	double samples[SIDES], mean[SIDES];
	double drift_weight; // 0 unless the drift is estimated from it
	struct change change;
	bool fails;
};

struct diff {
	// The caller sets these four.
	bool is_absolute, is_relative; // drift counts always, or never
	double threshold;              // as a share; negative for no gate
	const char *labels[SIDES];

	size_t runs[SIDES];
	ARRAY(struct compared) items; // once judged, the most significant first
	struct map index;
	struct compared total;
	struct change drift;
	size_t drift_functions;       // that it was taken from; 0 if there are too few
	size_t comparisons, failures; // the total can be one of the failures
	bool is_of_heap;
	bool is_total_in_doubt; // it grew by more than the threshold, which may be the machine's doing
};

// runs.c. Each run of the profile becomes one of that side's.
void diff_add(struct diff *diff, enum side side, const struct profile *profile);
// NULL for one that has no own time.
const struct compared *diff_find(const struct diff *diff, const struct profile *profile, uint32_t function);
void diff_free(struct diff *diff);

// judge.c. Both sides need a run.
void diff_judge(struct diff *diff);

// The name of the total among the failures.
#define TOTAL_NAME "[total]"

// print.c
struct diff_view {
	const struct diff *diff;
	const struct profile *profile; // of the side after, for its units and stacks
	FILE *out;
	struct terminal terminal;
	size_t most_rows;
};

// Why the gate can neither pass nor fail by what has not failed, or NULL.
const char *diff_why_unknown(const struct diff *diff);
void diff_as_text(const struct diff_view *view);
void diff_as_markdown(const struct diff_view *view);
void diff_as_json(const struct diff_view *view);
void diff_as_svg(const struct diff_view *view);
