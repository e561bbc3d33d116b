// Changes which frames a profile's stacks have, the same way for every view and export.
#pragma once

#include "report/model/profile.h"

#define MARKER_HIDDEN "[hidden]"
enum { MOST_HIDDEN = 32 };

// They apply in this order.
struct shaping {
	bool leaves_out_inlined;         // the profile has to be read with `separates_inlined`
	const char *root;                // a pattern; each stack begins at its outermost match
	uint32_t root_function;          // the same for one function
	const char *hidden[MOST_HIDDEN]; // patterns for functions and modules
	size_t hidden_count;
	bool folds_recursion;
};

bool shaping_is_root(const struct shaping *shaping, const struct profile *profile, uint32_t function);
// Whether any function matches it.
bool profile_can_hide(const struct profile *profile, const char *pattern);
// Every stack has to have the root, if there is one. The nodes that were there stay.
void profile_shape(struct profile *profile, const struct shaping *shaping);
