// How to get from a frame to its caller, in the few bytes that nearly every frame needs.
// CFA is the caller's stack pointer. The return address lies just below it.
#pragma once

#include "base/common.h"

enum rule_kind {
	RULE_NONE,        // nothing is known
	RULE_FROM_SP,     // CFA = SP + cfa_offset
	RULE_FROM_FP,     // CFA = FP + cfa_offset
	RULE_ROOT,        // the thread's first function
	RULE_COMPLEX,     // the whole CFI row has to be evaluated
	RULE_PLANTED,     // no call precedes this return address: a runtime put it there
	RULE_REPLACEMENT, // by FP to another version of the same function, whose own FP is lost
	RULE_INTERPRETED, // a frame of HotSpot's interpreter: by FP, and it tells its method
};

struct rule {
	int32_t cfa_offset;
	int16_t fp_offset; // the caller's FP is at CFA + this; 0 if it is still in its register
	uint8_t kind;
	bool from_cfi;
};

// A rule travels as a map value. This bit keeps it from being 0.
enum { RULE_PACKED_MARK = 0x80 };

static inline uint64_t rule_pack(struct rule rule)
{
	return (uint64_t)(uint32_t)rule.cfa_offset << 32 | (uint64_t)(uint16_t)rule.fp_offset << 16 |
	       (uint64_t)rule.kind << 8 | RULE_PACKED_MARK | rule.from_cfi;
}

static inline struct rule rule_unpack(uint64_t packed)
{
	return (struct rule){(int32_t)(packed >> 32), (int16_t)(packed >> 16), (uint8_t)(packed >> 8), packed & 1};
}
