// Joins each wait with what its other side was doing meanwhile, and so on to the end of the chain.
#pragma once

#include "report/model/profile.h"

// A stretch of one wait that has one chain, given by its last link.
typedef void piece_visitor(void *context, const struct sample *wait, uint32_t link, uint64_t time,
                           uint64_t weight);

// Fills in the profile's links. It needs the samples of all threads, so it comes before any filter. `visit` may
// be NULL. Fails, and leaves no links, if there is too much to trace.
bool chains_trace(struct profile *profile, piece_visitor *visit, void *context, struct error *error);

// blame.c. Traces them, and makes each wait's stack go on with its causes. Without `keeps_samples`, those are
// dropped.
bool profile_blame(struct profile *profile, bool keeps_samples, struct error *error);

// deadlocks.c. Fills in the profile's deadlocked threads, before any filter.
void profile_find_deadlocks(struct profile *profile);

// sleepers.c. A thread that waited throughout for a busy process is not set apart.
void profile_wake_clients(struct profile *profile);
