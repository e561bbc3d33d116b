// A row's node says which functions are shown, and its stacks say where in them it was. This puts the two
// together.
#pragma once

#include "report/model/profile.h"

struct located_call {
	uint32_t function;
	uint32_t frame; // 0 if the stack has none for it
};

typedef ARRAY(struct located_call) located_t;

// Up to `most` of the node's calls, innermost first.
void locate_calls(const struct profile *profile, uint32_t node, uint32_t stack, size_t most, located_t *calls);

// Blame moves weight between rows without its stacks.
static inline bool profile_has_stacks(const struct profile *profile)
{
	return !profile->is_blamed;
}

// Gives every row, wait and history the node that `shown` has for its own. One that loses its innermost
// function gets the line of the call.
void profile_replace_nodes(struct profile *profile, const uint32_t *shown);
// Takes the weight out of a row, with its share of the other events.
struct row row_split_off(struct row *row, uint64_t weight);
