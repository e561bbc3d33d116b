// Several logs as one profile. They are laid end to end, and a thread that goes on from one to the next stays
// one.
#pragma once

#include "base/map.h"
#include "report/profile.h"

// A zeroed one is empty.
struct merger {
	struct profile *profile;
	struct map modules, functions, nodes, processes, threads, regions, rows;
};

// Fails if they do not weigh the same thing.
bool profiles_are_alike(const struct profile *a, const struct profile *b, struct error *error);
// Takes the profile over, even if it fails.
bool merger_add(struct merger *merger, struct profile *profile, struct error *error);
// Frees the merger. Gives NULL if nothing was added.
struct profile *merger_finish(struct merger *merger);
