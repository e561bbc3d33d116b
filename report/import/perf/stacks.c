// From a sample's call chain, or its registers and copy of the stack, to a stack in the builder.
#include <sys/utsname.h>

#include "report/import/foreign/definitions.h"
#include "report/import/foreign/symbolize.h"
#include "report/import/perf/state.h"
#include "unwind/i386/walk.h"
#include "unwind/skid.h"

// The default of kernel.perf_event_max_stack.
enum { USUAL_CHAIN_LIMIT = 127 };

// The place of a kernel frame is its address, which has the top bit set.
static bool is_in_kernel(const struct frame *frame)
{
	return (int64_t)frame->place < 0;
}

bool perf_is_of_this_architecture(const struct perf_file *file)
{
	struct utsname own;
	return !*file->architecture || (uname(&own) == 0 && strcmp(own.machine, file->architecture) == 0);
}

static void add_frame(struct perf_state *state, const struct space *space, uint64_t context, uint64_t address)
{
	const struct code_range *range = context == (uint64_t)PERF_CONTEXT_USER ? space_find(space, address) : NULL;
	bool is_kernel = context == (uint64_t)PERF_CONTEXT_KERNEL && (int64_t)address < 0;
	array_push(&state->frames, {address, range ? place_in(range, address) : is_kernel ? address : 0});
}

// Says whether the chain has all the frames that the kernel was allowed to give.
static bool add_chain(struct perf_state *state, const struct space *space, const struct perf_sample *sample,
                      uint64_t context)
{
	bool is_return_address = false;
	for (struct cursor chain = sample->chain; chain.left;) {
		uint64_t address = cursor_fixed(&chain, WORD);
		bool is_mark = address >= (uint64_t)PERF_CONTEXT_MAX;
		if (is_mark)
			context = address;
		else
			add_frame(state, space, context, address - is_return_address);
		is_return_address = !is_mark;
	}
	size_t limit = sample->event->attributes.sample_max_stack;
	bool is_full = state->frames.count == (limit ? limit : USUAL_CHAIN_LIMIT);
	// Code without frame pointers, as in libc, leaves junk at the end.
	while (!is_full && state->frames.count > 1 && !state->frames.items[state->frames.count - 1].place)
		state->frames.count--;
	return is_full;
}

static enum walk_end add_unwound(struct perf_state *state, const struct perf_process *process,
                                 const struct perf_sample *sample, bool is_in_user_code)
{
	const struct space *space = &process->space;
	const struct registers *registers = &sample->registers;
	struct stack_memory memory = {{{registers->value[REGISTER_SP], sample->stack.left, sample->stack.at}}};
	size_t most = sample->stack.left / I386_WORD + 2;
	struct walk walk = {array_reserve(&state->frames, state->frames.count + most + 1), most};
	walk.frames += state->frames.count;
	// One cache serves all processes, since there can be very many.
	if (state->owner_of_rules != process)
		state->rules.version = ~space->version;
	if (RUNS_I386 && runs_i386_code(space, registers)) {
		i386_walk_stack(&walk, space, registers, &memory);
	} else {
		walk_stack(&walk, space, &state->rules, registers, &memory);
		state->owner_of_rules = process;
	}
	if (is_in_user_code && sample->pc != registers->value[REGISTER_PC] && space_find(space, sample->pc))
		skid_correct(&walk, space, sample->pc);
	state->frames.count += walk.count;
	return walk.end == WALK_FRAME_LIMIT ? WALK_NO_RULE : walk.end;
}

static uint32_t define_place(struct perf_state *state, const struct space *space, const struct frame *frame)
{
	struct builder *builder = state->builder;
	if (is_in_kernel(frame)) {
		const char *name = perf_kernel_name(state, frame->address);
		return define_bare_frame(builder, name ? name : KERNEL_MODULE_NAME,
		                         define_module(builder, KERNEL_MODULE_NAME, ""), FUNCTION_KERNEL);
	}
	const struct code_range *range = space_find(space, frame->address);
	if (!range || place_in(range, frame->address) != frame->place)
		return define_marker_frame(builder, MARKER_UNKNOWN);
	const char *doubt = map_get_pointer(&state->doubts, range->code->serial, 0);
	if (doubt) {
		profile_add_note(builder->profile, doubt);
		map_remove(&state->doubts, range->code->serial, 0);
	}
	uint32_t module = range->code->image ? (uint32_t)map_get(&state->modules, range->code->serial, 0)
	                                     : define_module(builder, "[jit]", "");
	return define_frame_in_code(builder, module, range->code, frame->address - range->bias);
}

static uint32_t define_stack(struct perf_state *state, const struct space *space, const char *root)
{
	struct builder *builder = state->builder;
	uint32_t stack = root ? builder_stack_with(builder, 0, define_marker_frame(builder, root)) : 0;
	while (state->frames.count) {
		const struct frame *frame = &state->frames.items[--state->frames.count];
		uint32_t index = (uint32_t)map_get(&state->frames_by_place, frame->place, 0);
		if (!index)
			map_put(&state->frames_by_place, frame->place, 0, index = define_place(state, space, frame));
		stack = builder_stack_with(builder, stack, index);
	}
	return stack;
}

uint32_t perf_stack(struct perf_state *state, struct perf_process *process, const struct perf_sample *sample,
                    unsigned cpu_mode)
{
	static const enum log_total total_of[] = {[WALK_WHOLE] = TOTAL_STACKS_WHOLE,
	                                          [WALK_NO_RULE] = TOTAL_STACKS_NO_RULE,
	                                          [WALK_PAST_COPY] = TOTAL_STACKS_PAST_COPY,
	                                          [WALK_LACKS_REGISTER] = TOTAL_STACKS_NO_FRAME_POINTER};
	uint64_t context = (uint64_t)(cpu_mode == PERF_RECORD_MISC_USER     ? PERF_CONTEXT_USER
	                              : cpu_mode == PERF_RECORD_MISC_KERNEL ? PERF_CONTEXT_KERNEL
	                                                                    : PERF_CONTEXT_GUEST);
	bool is_unwound = sample->event->attributes.sample_type & PERF_SAMPLE_STACK_USER &&
	                  register_is_known(&sample->registers, REGISTER_PC) &&
	                  register_is_known(&sample->registers, REGISTER_SP);
	perf_read_jit_names(state, process);
	const char *root = add_chain(state, &process->space, sample, context) ? MARKER_TRUNCATED : NULL;
	while (is_unwound && state->frames.count && !is_in_kernel(&state->frames.items[state->frames.count - 1]))
		state->frames.count--;
	if (!state->frames.count && !(is_unwound && cpu_mode == PERF_RECORD_MISC_USER))
		add_frame(state, &process->space, context, sample->pc);
	if (is_unwound) {
		enum walk_end end = add_unwound(state, process, sample, cpu_mode == PERF_RECORD_MISC_USER);
		state->builder->profile->totals[total_of[end]]++;
		root = end == WALK_WHOLE ? NULL : MARKER_INCOMPLETE;
	}
	return define_stack(state, &process->space, root);
}
