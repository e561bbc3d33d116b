// The view for those who write the script: a stack that has managed frames loses its native ones, so that their
// time counts for the managed function that called them. Any other stack stays as it is.
#pragma once

#include "report/model/profile.h"

// The native functions that stay, because the user has asked about them. A zeroed one keeps none.
struct kept_native {
	uint32_t function;
	const char *pattern; // or NULL
	bool is_name;        // the pattern is one; see name_is
};

// The page folds by these too, in report/page/model/shaping.js.
enum frame_role {
	ROLE_FOLDED,
	ROLE_KEPT,
	ROLE_MANAGED,
	ROLE_OTHER_STACK, // in a blamed wait, another thread's stack begins behind it
};

// Whether stacks with managed frames have most of the weight, and native frames to lose.
bool profile_is_mostly_managed(const struct profile *profile);
// By function, an enum frame_role. The caller frees it.
uint8_t *profile_frame_roles(const struct profile *profile, struct kept_native kept);
// For each node so far, the one that stands for it in this view. Those are added to the profile's. The caller
// frees the result.
uint32_t *profile_add_managed_nodes(struct profile *profile, struct kept_native kept);
// Moves everything to those nodes. Without samples, native time also gets the line of the managed call.
void profile_fold_native(struct profile *profile, struct kept_native kept);
