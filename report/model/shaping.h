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
	// Bit i is for hidden[i], and the next after those for the root: it is a function's name, and no pattern.
	uint64_t names;
};

// Adds to `names`, so that what is a name in one of several profiles can be so in all.
void shaping_find_names(struct shaping *shaping, const struct profile *profile);
bool shaping_root_is_name(const struct shaping *shaping);
bool shaping_is_root(const struct shaping *shaping, const struct profile *profile, uint32_t function);
// Whether any function matches hidden[index].
bool shaping_can_hide(const struct shaping *shaping, const struct profile *profile, size_t index);
// Every stack has to have the root, if there is one. The nodes that were there stay.
void profile_shape(struct profile *profile, const struct shaping *shaping);
