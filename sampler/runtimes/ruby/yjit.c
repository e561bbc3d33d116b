// Steps out of YJIT's code, which has no unwind tables and on x86-64 no frame pointer.
//
// All the methods that one entry runs share a native frame. It has nothing but pushed registers, so the first
// return address above SP is its own.
#include "sampler/runtimes/ruby/ruby.h"
#include "unwind/runtime.h"

enum { MOST_PUSHED = 16 };

static bool returns_to_interpreter(const struct space *space, uint64_t address)
{
	const struct code_range *range = space_find(space, address);
	int64_t displacement;
	return range && range->code->image && ruby_is_in(range->code->image) &&
	       code_call_before(range->code, address - range->bias, &displacement) == CALL_INDIRECT;
}

static bool step(UNUSED struct fallback *fallback, struct walker *walker)
{
	struct walk *walk = walker->walk;
	struct frame_registers at = frame_registers_of(&walker->registers);
	bool fp_known = register_is_known(&walker->registers, REGISTER_FP);
	uint64_t address;
	walk->end = WALK_NO_RULE;
	if (HAS_LINK_REGISTER)
		return false;
	for (uint64_t slot = at.sp;
	     slot <= at.sp + MOST_PUSHED * WORD && stack_read(walker->memory, slot, &address); slot += WORD) {
		if (!returns_to_interpreter(walker->space, address))
			continue;
		// --yjit-perf adds a frame record.
		if (at.fp == slot - WORD)
			fp_known &= stack_read(walker->memory, at.fp, &at.fp);
		set_frame_registers(&walker->registers, (struct frame_registers){address, slot + WORD, at.fp},
		                    fp_known);
		walker->is_return_address = true;
		return true;
	}
	return false;
}

struct fallback ruby_yjit_fallback = {step};
