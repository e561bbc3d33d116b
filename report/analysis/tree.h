// Call trees, as lists in the order in which they are drawn.
#pragma once

#include "report/model/profile.h"

struct branch {
	uint32_t function, depth; // the roots have depth 0
	uint64_t total, self;
	uint64_t start; // the weight of all that lies to its left
	bool is_inlined;
	bool is_only_child, is_last_child; // of those that are listed
};

struct tree {
	ARRAY(struct branch) branches;
	uint64_t all;    // that the filter accepts
	size_t left_out; // branches, not counting what is below them
};

struct tree_shape {
	double least_share;   // of all, for a branch to be listed
	bool is_alphabetical; // otherwise the heaviest sibling comes first
};

struct tree tree_of_calls(const struct profile *profile, const struct filter *filter, struct tree_shape shape);
// Has the function at its root, and callers as children. A recursive function counts at its outermost call.
struct tree tree_of_callers(const struct profile *profile, const struct filter *filter, uint32_t function,
                            struct tree_shape shape);

static inline void tree_free(struct tree *tree)
{
	array_free(&tree->branches);
}
