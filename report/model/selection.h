// Narrows a profile down once, so that every view and export shows the same part of it.
#pragma once

#include "report/model/patterns.h"
#include "report/model/profile.h"

// NULL accepts all. The time range is in struct reading.
struct selection {
	unsigned states;     // a bit for each
	const char *thread;  // ids or patterns, with commas between
	const char *process; // the same; if no name matches, command lines are tried
	const char *event;   // the one whose counts become the weights
	const char *match;   // some function of the stack must match it
	const char *region;  // patterns, with commas between, of which the path must match one
	bool folds_native;   // see managed.h
	bool by_region;      // each stack begins with its regions
	bool by_module;      // each module stands in for its functions
};

// Fails if a filter names something that the profile does not have.
bool profile_select(struct profile *profile, const struct selection *selection, struct error *error);
