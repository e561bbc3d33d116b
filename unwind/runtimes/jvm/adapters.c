// A call from compiled code to the interpreter notes the caller's SP in R13. Then the adapter and the
// interpreter make room for arguments and locals, while the return address is in RAX or on top of the stack.
#include "unwind/runtimes/jvm/jvm.h"

enum { REGISTER_RETURN_ADDRESS = 0 /* RAX */, LARGEST_LOCALS = 1 << 19 };

const struct code *jvm_caller_at(const struct walker *walker, uint64_t word)
{
	const struct code_range *range = space_find(walker->space, word - 1);
	bool is_return =
	    range && !range->code->image &&
	    (range->code->is_stub || code_call_before(range->code, word - range->bias, &(int64_t){0}) != CALL_NONE);
	return is_return ? range->code : NULL;
}

static bool returns_to_method(const struct walker *walker, uint64_t word)
{
	const struct code *caller = jvm_caller_at(walker, word);
	return caller && !caller->is_stub;
}

static bool step_to(struct walker *walker, struct frame_registers caller)
{
	set_frame_registers(&walker->registers, caller, true);
	return walker->is_return_address = true;
}

bool jvm_step_to_compiled_caller(struct walker *walker)
{
	const struct registers *registers = &walker->registers;
	struct frame_registers at = frame_registers_of(registers), caller = at;
	caller.sp = registers->value[REGISTER_CALLERS_SP];
	if (walker->is_return_address || !register_is_known(registers, REGISTER_CALLERS_SP) ||
	    caller.sp - at.sp > LARGEST_LOCALS)
		return false;
	if (at.fp - at.sp < caller.sp - at.sp) {
		caller.pc = walker_word(walker, at.fp + WORD);
		caller.fp = walker_word(walker, at.fp);
	} else {
		// While RAX has it, the top of the stack may be left from an earlier call.
		caller.pc = registers->value[REGISTER_RETURN_ADDRESS];
		caller.pc = returns_to_method(walker, caller.pc) ? caller.pc : walker_word(walker, at.sp);
	}
	return returns_to_method(walker, caller.pc) && step_to(walker, caller);
}

static bool has_before(const struct code *code, uint64_t offset, size_t reach, const char *instructions)
{
	size_t from = saturating_sub(offset, reach);
	return memmem(code->bytes + from, offset - from, instructions, strlen(instructions));
}

static bool step_out_of_adapter(struct walker *walker)
{
	struct frame_registers at = frame_registers_of(&walker->registers), caller = at;
	const struct code_range *range = space_find(walker->space, at.pc);
	walker->walk->end = WALK_NO_RULE;
	if (walker->is_return_address)
		return false;
	struct code *code = range->code;
	uint64_t offset = at.pc - range->bias;
	code_fetch_bytes(code);
	if (offset + sizeof(int32_t) > code->known_size)
		return false;
	// The way to the interpreter sets R13 by `pop rax; mov r13, rsp`, or in newer JDKs by `lea r13, [rsp + 8]`.
	if (has_before(code, offset + 3, SIZE_MAX, "\x58\x4c\x8b\xec") ||
	    has_before(code, offset, SIZE_MAX, "\x4c\x8d\x6c\x24\x08"))
		return jvm_step_to_compiled_caller(walker);
	// Around `and rsp, -16`, the way from the interpreter has yet to push its return address again.
	if (has_before(code, offset + 4, 8, "\x48\x83\xe4\xf0"))
		return false;
	caller.pc = walker_word(walker, at.sp);
	caller.sp += WORD;
	return jvm_caller_at(walker, caller.pc) && step_to(walker, caller);
}

const struct runtime_unwinder jvm_adapter_unwinder = {.style = FRAMES_OF_HOTSPOT_ADAPTER,
                                                      .step = step_out_of_adapter};
