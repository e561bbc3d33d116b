// HotSpot. Its hook reports the address of each interpreted method as one byte of code.
#include "unwind/runtimes/jvm/jvm.h"

static char *parse_name(const char *spelt, struct generated_code *code)
{
	if (strcmp(spelt, "Interpreter") != 0)
		return NULL;
	code->style = FRAMES_FP_ALWAYS;
	return must_strdup(spelt);
}

// As jvm_interpreter_unwinder, where all code keeps a frame pointer.
static bool step_by_frame_record(struct walker *walker)
{
	enum { METHOD_BELOW_FP = 3 * WORD };
	uint64_t slot = walker->registers.value[REGISTER_FP] - METHOD_BELOW_FP;
	if (!walker_step_by_fp(walker))
		return false;
	stack_read(walker->memory, slot, &walker->walk->frames[walker->walk->count - 1].address);
	return true;
}

// The frame takes its method's name, if that is a known one.
static bool step_out_of_interpreter(struct walker *walker)
{
	struct frame *frame = &walker->walk->frames[walker->walk->count - 1], unnamed = *frame;
	if (!(HAS_LINK_REGISTER ? step_by_frame_record : jvm_interpreter_unwinder.step)(walker))
		return false;
	uint64_t method = frame->address;
	const struct code_range *range = space_find(walker->space, method);
	bool is_known = range && range->start == method && range->end == method + 1;
	*frame = is_known ? (struct frame){method, place_in(range, method), frame->sp} : unnamed;
	return true;
}

const struct runtime_unwinder jvm_unwinder = {
    .style = FRAMES_OF_HOTSPOT_INTERPRETER, .parse_name = parse_name, .step = step_out_of_interpreter};
