// Narrows a profile down once, so that every view and export shows the same part of it.
#pragma once

#include "report/model/managed.h"
#include "report/model/patterns.h"
#include "report/model/shaping.h"

// NULL accepts all. The time range is in struct reading.
struct selection {
	unsigned states;        // a bit for each
	const char *thread;     // ids or patterns, with commas between
	const char *process;    // the same; if no name matches, command lines are tried
	const char *event;      // the one whose counts become the weights
	const char *match;      // some function of the stack must match it
	const char *region;     // patterns, with commas between, of which the path must match one
	struct shaping shaping; // its root is a filter too
	bool shapes_later;      // the caller does that
	bool folds_native;      // see managed.h
	bool by_region;         // each stack begins with its regions
	bool by_module;         // each module stands in for its functions
};

// The native functions that it names.
struct kept_native selection_kept_native(const struct selection *selection);
// Fails if a filter names something that the profile does not have.
bool profile_select(struct profile *profile, const struct selection *selection, struct error *error);
