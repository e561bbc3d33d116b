// HotSpot. Its hook reports the address of each interpreted method as one byte of code.
#include "unwind/runtime.h"

static char *parse_name(const char *spelt, struct generated_code *code)
{
	if (strcmp(spelt, "Interpreter") != 0)
		return NULL;
	code->style = FRAMES_FP_ALWAYS;
	return must_strdup(spelt);
}

// The frame takes its method's name, if that is a known one.
static bool step_out_of_interpreter(struct walker *walker)
{
	enum { METHOD_BELOW_FP = 3 * WORD };
	uint64_t slot = walker->registers.value[REGISTER_FP] - METHOD_BELOW_FP, method;
	if (!walker_step_by_fp(walker))
		return false;
	const struct code_range *range =
	    stack_read(walker->memory, slot, &method) ? space_find(walker->space, method) : NULL;
	struct frame *frame = &walker->walk->frames[walker->walk->count - 1];
	if (range && range->start == method && range->end == method + 1)
		*frame = (struct frame){method, place_in(range, method), frame->sp};
	return true;
}

const struct runtime_unwinder jvm_unwinder = {
    .style = FRAMES_OF_HOTSPOT_INTERPRETER, .parse_name = parse_name, .step = step_out_of_interpreter};
