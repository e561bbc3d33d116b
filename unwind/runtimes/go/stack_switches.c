// Go runs C code, the vDSO and parts of its runtime on the thread's own stack, and a sample has a copy of only
// that one. The goroutine's frames come from the kernel's walk by frame pointers, or from a second copy, which
// the walk asks for by `other_stack_size`. This is for x86-64.
#include "unwind/runtimes/go/go.h"

enum { LARGEST_OWN_FRAME = 256, USUAL_GOROUTINE_STACK = 64 << 10, LARGEST_GOROUTINE_STACK = 4 << 20 };

struct switch_frame {
	struct walker *walker;
	const struct code_range *range;
	struct go_function function;
	int64_t size;
};

static bool is_named(struct go_function function, const char *name)
{
	return strcmp(function.name, name) == 0;
}

static struct go_function function_at(const struct switch_frame *frame, uint64_t address)
{
	return go_function_at(frame->range->code->image, address - frame->range->bias);
}

// What the call before a return address called. Its name is "" if the call was indirect.
static struct go_function callee_before(const struct switch_frame *frame, uint64_t return_address)
{
	int64_t displacement;
	return code_call_before(frame->range->code, return_address - frame->range->bias, &displacement) ==
	               CALL_DIRECT
	           ? function_at(frame, return_address + (uint64_t)displacement)
	           : (struct go_function){.name = ""};
}

static bool add_frame(const struct switch_frame *frame, uint64_t address)
{
	struct walk *walk = frame->walker->walk;
	if (walk->count == walk->most) {
		walk->end = WALK_FRAME_LIMIT;
		return false;
	}
	walk->frames[walk->count++] = (struct frame){address, place_in(frame->range, address)};
	return true;
}

// Up to Go 1.20 these functions have no frame record, so FP leads past their caller. That is what the next
// caller called, or else the function whose closure is running.
static bool add_skipped_caller(const struct switch_frame *frame, uint64_t return_address)
{
	const struct walk *walk = frame->walker->walk;
	if (frame->size)
		return true;
	struct go_function skipped = callee_before(frame, return_address);
	if (!*skipped.name && walk->count > 1)
		skipped = go_parent_of_closure(frame->range->code->image,
		                               function_at(frame, walk->frames[walk->count - 2].address));
	return *skipped.name && add_frame(frame, skipped.start + frame->range->bias);
}

static bool go_on_at(struct walker *walker, struct frame_registers caller, bool fp_known)
{
	set_frame_registers(&walker->registers, caller, fp_known);
	walker->is_return_address = true;
	return true;
}

static bool ask_for_stack(struct walker *walker, uint64_t address, uint64_t size)
{
	register_set(&walker->registers, REGISTER_SP, address);
	walker->walk->other_stack_size = min_u64(size, LARGEST_GOROUTINE_STACK);
	walker->walk->end = WALK_PAST_COPY;
	return false;
}

// `sp` is what the function's was before it switched.
static bool step_from_sp(const struct switch_frame *frame, uint64_t sp)
{
	struct walker *walker = frame->walker;
	struct frame_registers caller = {0, sp + (uint64_t)frame->size + WORD,
	                                 walker->registers.value[REGISTER_FP]};
	return stack_read(walker->memory, caller.sp - WORD, &caller.pc) &&
	       is_named(callee_before(frame, caller.pc), frame->function.name) &&
	       (!frame->size || stack_read(walker->memory, caller.sp - 2 * (uint64_t)WORD, &caller.fp)) &&
	       go_on_at(walker, caller, frame->size || register_is_known(&walker->registers, REGISTER_FP));
}

static bool step_from_fp(const struct switch_frame *frame, uint64_t fp)
{
	struct walker *walker = frame->walker;
	struct frame_registers caller = {0, fp + 2 * (uint64_t)WORD};
	return stack_read(walker->memory, fp, &caller.fp) && stack_read(walker->memory, fp + WORD, &caller.pc) &&
	       *function_at(frame, caller.pc - 1).name && add_skipped_caller(frame, caller.pc) &&
	       go_on_at(walker, caller, true);
}

// The kernel's walk counts only if the copy shows that it came to this very frame record.
static bool follow_chain(const struct switch_frame *frame, uint64_t fp)
{
	struct walk *walk = frame->walker->walk;
	const struct frame_chain *chain = &walk->chain;
	size_t i = 0;
	for (uint64_t at = chain->first_fp; at != fp; i++)
		if (i == chain->count || !stack_read(frame->walker->memory, at, &at))
			return false;
	if (i == chain->count || !*function_at(frame, chain->addresses[i] - 1).name ||
	    !add_skipped_caller(frame, chain->addresses[i]))
		return false;
	walk->end = WALK_PAST_COPY;
	for (; i < chain->count && *function_at(frame, chain->addresses[i] - 1).name; i++) {
		enum rule_kind kind =
		    code_rule(frame->range->code, chain->addresses[i] - frame->range->bias, true).kind;
		if (!add_frame(frame, chain->addresses[i] - 1))
			break;
		if (kind == RULE_ROOT)
			walk->end = WALK_WHOLE;
		if (kind != RULE_FROM_SP)
			break;
	}
	return true;
}

// asmcgocall keeps the goroutine, and how deep its stack is, which holds even if a callback moves that stack.
// If it did not have to switch, it keeps no goroutine, and its SP in place of the depth.
static bool step_out_of_cgo(const struct switch_frame *frame)
{
	enum { TOP_IN_GOROUTINE = WORD, SLOT_UP_TO_1_21 = 5 * WORD };
	struct walker *walker = frame->walker;
	const struct code_source *live = &walker->walk->live_memory;
	uint8_t code[256];
	size_t size = image_read(frame->range->code->image, frame->function.start, code,
	                         min_u64(frame->function.size, sizeof code));
	uint64_t slot = walker->registers.value[REGISTER_SP], depth, goroutine, top;
	slot += memmem(code, size, "\x48\x83\xec\x40", 4) ? SLOT_UP_TO_1_21 : 0; // sub $64, %rsp
	if (!stack_read(walker->memory, slot, &depth) || !stack_read(walker->memory, slot + WORD, &goroutine))
		return false;
	if (!goroutine)
		return step_from_sp(frame, depth);
	if (!live->read || live->read(live->pid, goroutine + TOP_IN_GOROUTINE, &top, sizeof top) != sizeof top)
		return false;
	return step_from_sp(frame, top - depth) || ask_for_stack(walker, top - depth, depth);
}

// The frame has been added by the byte before the marker, which is another function's.
static bool step_past_marker(const struct switch_frame *frame)
{
	struct walker *walker = frame->walker;
	struct frame_registers at = frame_registers_of(&walker->registers);
	walker->walk->frames[walker->walk->count - 1] = (struct frame){at.pc, place_in(frame->range, at.pc), at.sp};
	walker->walk->end = WALK_PAST_COPY;
	at.sp += WORD;
	return stack_read(walker->memory, at.sp - WORD, &at.pc) && go_on_at(walker, at, false);
}

bool go_step_to_goroutine(struct walker *walker)
{
	const struct registers *registers = &walker->registers;
	uint64_t pc = registers->value[REGISTER_PC], fp = registers->value[REGISTER_FP];
	uint64_t address = pc - walker->is_return_address;
	struct switch_frame frame = {walker, space_find(walker->space, address)};
	if (walker->is_return_address && go_is_switch_marker(frame.range->code->image, pc - frame.range->bias))
		return step_past_marker(&frame);
	frame.function = function_at(&frame, address);
	frame.size = go_frame_size(frame.range->code->image, frame.function, address - frame.range->bias);
	bool is_cgo = is_named(frame.function, "runtime.asmcgocall");
	bool has_switched =
	    walker->is_return_address && !is_named(callee_before(&frame, pc), "gosave_systemstack_switch");
	walker->walk->end = WALK_NO_RULE;
	if (!frame.size && !has_switched && step_from_sp(&frame, registers->value[REGISTER_SP]))
		return true;
	if (!frame.size && !is_cgo && !is_named(frame.function, "runtime.systemstack"))
		return false;
	bool has_fp = register_is_known(registers, REGISTER_FP);
	// One that found itself on the thread's stack has not switched.
	if (has_fp && frame.size && fp - registers->value[REGISTER_SP] < LARGEST_OWN_FRAME)
		return step_from_fp(&frame, fp);
	if (has_fp && follow_chain(&frame, fp))
		return false;
	if (is_cgo && has_switched)
		return step_out_of_cgo(&frame);
	if (!has_fp)
		return false;
	if (stack_read(walker->memory, fp, &(uint64_t){0}))
		return step_from_fp(&frame, fp);
	return has_switched && ask_for_stack(walker, fp, USUAL_GOROUTINE_STACK);
}
