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
	RULE_TRACED,  // see no_cfi.h
};

struct rule {
	int32_t cfa_offset;
	// The caller's FP and the return address are at CFA + these; 0 for one that is still in its register.
	int32_t fp_offset, return_offset;
	uint8_t kind;
	bool from_cfi;
	bool cfa_is_lower_bound;
	uint8_t runtime; // for RULE_RUNTIME, an index in runtime_unwinders
};

// With a link register, a frame's record may be anywhere in it.
static const struct rule frame_record_rule = {2 * WORD, -2 * WORD, -WORD, RULE_FROM_FP,
                                              .cfa_is_lower_bound = HAS_LINK_REGISTER};

static inline int32_t rule_return_offset(struct rule rule)
{
	return HAS_LINK_REGISTER ? rule.return_offset : -WORD;
}

// All that RULE_FROM_SP and RULE_FROM_FP need of a frame.
struct frame_registers {
	uint64_t pc, sp, fp;
};

static inline struct frame_registers frame_registers_of(const struct registers *registers)
{
	return (struct frame_registers){registers->value[REGISTER_PC], registers->value[REGISTER_SP],
	                                registers->value[REGISTER_FP]};
}

// All other registers become unknown.
static inline void set_frame_registers(struct registers *registers, struct frame_registers frame, bool fp_known)
{
	registers->known = 0;
	register_set(registers, REGISTER_PC, frame.pc);
	register_set(registers, REGISTER_SP, frame.sp);
	if (fp_known)
		register_set(registers, REGISTER_FP, frame.fp);
}

enum step {
	STEPPED,
	STEPPED_WITHOUT_FP, // the slot of the caller's FP is not in the memory, so FP is left as it was
	STEP_GOES_INWARD,
	STEP_PAST_COPY,
};

// Finds a frame's caller by RULE_FROM_SP or RULE_FROM_FP. `link` is the link register, for a rule that leaves
// the return address there.
static inline enum step rule_step(struct rule rule, struct frame_registers frame, uint64_t link,
                                  const struct stack_memory *memory, struct frame_registers *caller)
{
	uint64_t cfa = (rule.kind == RULE_FROM_SP ? frame.sp : frame.fp) + (uint64_t)rule.cfa_offset, pc = link;
	int32_t return_offset = rule_return_offset(rule);
	if (!LIKELY(cfa > frame.sp || (cfa == frame.sp && !return_offset)))
		return STEP_GOES_INWARD;
	if (return_offset && !LIKELY(stack_read(memory, cfa + (uint64_t)return_offset, &pc)))
		return STEP_PAST_COPY;
	*caller = (struct frame_registers){plain_address(pc), cfa, frame.fp};
	return !rule.fp_offset || stack_read(memory, cfa + (uint64_t)rule.fp_offset, &caller->fp)
	           ? STEPPED
	           : STEPPED_WITHOUT_FP;
}
