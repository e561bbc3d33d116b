// HotSpot's interpreter and stubs keep frame pointers. Compiled code need not, and may leave an outer frame's
// in the register. Code that is interrupted before it has set its own would then skip the frames in between.
#include "unwind/runtimes/jvm/jvm.h"

// The interpreter's words below FP.
enum { CALLERS_SP = 1, SP_AT_CALL = 2, METHOD = 3 };
enum { FARTHEST_CALLERS_SP = 1 << 20 };

static uint64_t word_below(const struct walker *walker, uint64_t fp, uint64_t words)
{
	return walker_word(walker, fp - words * WORD);
}

// From JDK 22 on, it counts words from FP.
static uint64_t read_sp_at_call(const struct walker *walker, uint64_t fp)
{
	uint64_t word = word_below(walker, fp, SP_AT_CALL);
	return (int64_t)word < 0 ? fp + word * WORD : word;
}

// A frame notes its SP while it calls Java code. If it has, the PC is in a callee that has no frame yet, or no
// longer. That is as good as its caller only if nothing lies in between.
static bool is_own_frame(const struct walker *walker, uint64_t fp, uint64_t sp)
{
	uint64_t sp_at_call = read_sp_at_call(walker, fp);
	return fp - METHOD * (uint64_t)WORD >= sp &&
	       (!sp_at_call || sp_at_call == sp || sp_at_call == walker->registers.value[REGISTER_CALLERS_SP]);
}

static bool step_out_of_interpreter(struct walker *walker)
{
	struct frame_registers at = frame_registers_of(&walker->registers);
	struct walk *walk = walker->walk;
	walk->end = WALK_NO_RULE;
	bool has_interpreted_caller =
	    read_sp_at_call(walker, at.fp) == walker->registers.value[REGISTER_CALLERS_SP];
	if (!has_interpreted_caller && jvm_step_to_compiled_caller(walker))
		return true;
	if ((!walker->is_return_address && !is_own_frame(walker, at.fp, at.sp)) || !walker_step_by_fp(walker))
		return false;
	// The callee's locals lie between its frame record and a compiled caller's frame. The call of a method
	// handle drops an argument of an interpreted caller's.
	uint64_t callers_sp = word_below(walker, at.fp, CALLERS_SP), sp = walker->registers.value[REGISTER_SP];
	if (callers_sp + WORD - sp > FARTHEST_CALLERS_SP) {
		walk->end = WALK_NO_RULE;
		return false;
	}
	register_set(&walker->registers, REGISTER_SP, max_u64(callers_sp, sp));
	walk->frames[walk->count - 1].address = word_below(walker, at.fp, METHOD);
	return true;
}

static bool is_interpreters_frame(const struct walker *walker, uint64_t fp, uint64_t sp)
{
	return read_sp_at_call(walker, fp) - sp < fp - sp &&
	       word_below(walker, fp, CALLERS_SP) - fp < FARTHEST_CALLERS_SP;
}

// How far above SP the return address is, if the stub is about to make its frame or has left it. Otherwise -1.
static int find_bare_return(const struct walker *walker, uint64_t pc)
{
	enum { PUSH_RBP = 0x55, RETURN = 0xc3 };
	const struct code_range *range = space_find(walker->space, pc);
	struct code *code = range->code;
	uint64_t offset = pc - range->bias;
	code_fetch_bytes(code);
	if (!offset || offset + 3 > code->known_size)
		return -1;
	const uint8_t *next = code->bytes + offset;
	return *next == PUSH_RBP || *next == RETURN ? 0 : memcmp(next - 1, "\x55\x48\x8b\xec", 4) == 0 ? WORD : -1;
}

// Java code calls the stubs that make frames, so the record of a native call is some outer frame's.
static bool may_be_stubs_frame(const struct walker *walker, uint64_t fp, uint64_t sp)
{
	uint64_t caller;
	const struct code_range *range =
	    stack_read(walker->memory, fp + WORD, &caller) ? space_find(walker->space, caller) : NULL;
	return !is_interpreters_frame(walker, fp, sp) && !(range && range->code->image);
}

static struct rule rule_of_stub(const struct walker *walker, struct frame_registers at)
{
	int above_sp = walker->is_return_address ? -1 : find_bare_return(walker, at.pc);
	if (above_sp >= 0)
		return (struct rule){above_sp + WORD, 0, -WORD, RULE_FROM_SP};
	if (!walker->is_return_address && !may_be_stubs_frame(walker, at.fp, at.sp))
		return (struct rule){.kind = RULE_NONE};
	// The barrier at a method's entry pushes -1 before it makes its frame.
	uint64_t word;
	int pushed = stack_read(walker->memory, at.fp + WORD, &word) && word == UINT64_MAX ? WORD : 0;
	return (struct rule){2 * WORD + pushed, -2 * WORD - pushed, -WORD, RULE_FROM_FP};
}

static bool step_out_of_stub(struct walker *walker)
{
	struct frame_registers at = frame_registers_of(&walker->registers), caller;
	enum walk_end *end = &walker->walk->end;
	const struct code_range *range = walker->is_return_address ? space_find(walker->space, at.pc - 1) : NULL;
	if (range && jvm_enters_continuations(range->code, at.pc - range->bias))
		return jvm_step_to_carrier(walker);
	*end = WALK_LACKS_REGISTER;
	if (!register_is_known(&walker->registers, REGISTER_FP))
		return false;
	struct rule rule = rule_of_stub(walker, at);
	enum step step =
	    rule.kind == RULE_NONE ? STEP_GOES_INWARD : rule_step(rule, at, 0, walker->memory, &caller);
	*end = step == STEP_PAST_COPY ? WALK_PAST_COPY : WALK_NO_RULE;
	if (step != STEPPED)
		return false;
	set_frame_registers(&walker->registers, caller, true);
	walker->is_return_address = true;
	return true;
}

const struct runtime_unwinder jvm_interpreter_unwinder = {.step = step_out_of_interpreter};
const struct runtime_unwinder jvm_stub_unwinder = {.step = step_out_of_stub};
