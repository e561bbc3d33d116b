// Adds up one function's weight by line, by piece of code and by address.
#pragma once

#include "report/annotate/annotation.h"

// Their keys are: nothing; a path and a line; a piece of code; the same and an address. Code 0 stands for all
// that the log lacks.
enum spot_kind { SPOT_FUNCTION, SPOT_LINE, SPOT_CODE, SPOT_ADDRESS, SPOT_KINDS };

struct spot {
	enum spot_kind kind;
	uint32_t frame; // one of those that it was seen in: the function's for a line, and otherwise the innermost
	uint32_t code;
	struct own_weight weight;
	uint32_t callee; // the heaviest function that an address called, or 0
	uint64_t callee_weight;
	uint32_t depth; // how often it is in the stack that is being counted
};

// Spot 0 is the function's.
struct tally {
	ARRAY(struct spot) spots;
	uint64_t all;
};

struct tally tally_function(const struct profile *profile, const struct filter *filter, uint32_t function);
// The function that was compiled, into which the frame's may have been inlined.
uint32_t host_of_frame(const struct profile *profile, uint32_t frame);
