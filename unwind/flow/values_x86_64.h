// What the registers hold along one path through code, in terms of what they held where it began.
#pragma once

#include <Zydis/Zydis.h>

#include "unwind/flow/flow.h"

enum { GENERAL_REGISTERS = REGISTER_PC, NO_TERM = -1, MOST_STORES = 16 };

struct decoded {
	ZydisDecodedInstruction info;
	ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
};

// A term plus a constant. The first terms are the registers at the path's start, by their numbers.
struct value {
	int32_t term, offset;
};

// For each further term, the address from which it was loaded. That has NO_TERM for an SP that was computed.
typedef ARRAY(struct value) terms_t;

struct values {
	struct value registers[GENERAL_REGISTERS];
	// Only those to the stack, of a callee-saved register or of an address on the stack.
	struct store {
		struct value address, value;
	} stores[MOST_STORES];
	unsigned store_count;
};

void values_start(struct values *values);
// A call is taken to return.
void values_apply(struct values *values, terms_t *terms, const struct decoded *instruction);
// Whether a jump goes to an address that was just popped.
bool values_jump_returns(const struct values *values, const terms_t *terms, const struct decoded *jump);

// The frame at the start of a path that has come to a return, with `cfa` as the caller's SP.
bool values_frame_at_start(const struct values *values, const terms_t *terms, struct value cfa,
                           struct traced_frame *frame);
// The frame at the end of a path that began at the function's entry.
bool values_frame_at_end(const struct values *values, struct traced_frame *frame);

static inline struct value value_plus(struct value value, int64_t more)
{
	enum { LARGEST = 1 << 30 };
	bool fits = more > -LARGEST && more < LARGEST && llabs(value.offset + more) < LARGEST;
	return fits ? (struct value){value.term, (int32_t)(value.offset + more)} : (struct value){NO_TERM};
}
