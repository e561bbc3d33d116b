// How to get from a frame to its caller, in the few bytes that nearly every frame needs.
// CFA is the caller's stack pointer.
#pragma once

#include "unwind/arch/machine.h"

enum rule_kind {
	RULE_NONE,    // nothing is known
	RULE_FROM_SP, // CFA = SP + cfa_offset
	RULE_FROM_FP, // CFA = FP + cfa_offset
	RULE_ROOT,    // the thread's first function
	RULE_COMPLEX, // the whole CFI row has to be evaluated
	RULE_SIGNAL,  // the kernel's frame, where its trampoline has no CFI
	RULE_RUNTIME, // the code's runtime steps out of the frame
};

struct rule {
	int32_t cfa_offset;
	// The caller's FP and the return address are at CFA + these; 0 for one that is still in its register.
	int32_t fp_offset, return_offset;
	uint8_t kind;
	bool from_cfi;
	bool is_vague;   // the frame may reach above that CFA
	uint8_t runtime; // for RULE_RUNTIME, an index in runtime_unwinders
};

// With a link register, a frame's record may be anywhere in it.
static const struct rule frame_record_rule = {2 * WORD, -2 * WORD, -WORD, RULE_FROM_FP,
                                              .is_vague = HAS_LINK_REGISTER};

static inline int32_t rule_return_offset(struct rule rule)
{
	return HAS_LINK_REGISTER ? rule.return_offset : -WORD;
}
