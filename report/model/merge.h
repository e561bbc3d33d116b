// Several logs as one profile. A thread that goes on from one to the next stays one.
#pragma once

#include "base/containers/map.h"
#include "report/model/profile.h"

// A zeroed one is empty.
struct merger {
	struct profile *profile;
	uint64_t start_of_first;
	struct map modules, functions, nodes, frames, stacks, waits, processes, threads, regions, rows,
	    stack_weights, codes;
};

// Fails if they do not weigh the same thing.
bool profiles_are_alike(const struct profile *a, const struct profile *b, struct error *error);
// Takes the profile over, even if it fails. `start` is its place on the merged timeline.
bool merger_add(struct merger *merger, struct profile *profile, uint64_t start, struct error *error);
// Frees the merger. Gives NULL if nothing was added.
struct profile *merger_finish(struct merger *merger);

struct log_span {
	uint64_t date, duration; // the date is 0 if unknown
	uint64_t start;          // on the merged timeline
};

// Sets the starts, and returns the whole duration. Logs follow each other in the order given, without gaps, but
// those that were taken at the same time stay side by side.
uint64_t log_spans_lay_out(struct log_span *spans, size_t count);
