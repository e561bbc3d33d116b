// What one asyncio task awaits. A suspended coroutine has that on top of its stack of values.
#include "base/text.h"
#include "sampler/runtimes/python/python.h"

enum { POINTER = sizeof(uint64_t), TAGS = 7, MOST_NESTED_GATHERINGS = 64 };

static uint64_t awaited_by(struct python_view *view, uint64_t frame)
{
	const struct python_layout *layout = &view->python->layout;
	uint64_t field = frame + layout->coroutine.stack_top, top;
	if (layout->minor == 9 || layout->minor >= 14)
		top = python_word(view, field);
	else
		top = (layout->minor == 10 ? python_word(view, frame + layout->coroutine.stack)
		                           : frame + layout->coroutine.locals) +
		      python_number(view, field, sizeof(int32_t)) * POINTER;
	uint64_t awaited =
	    python_word(view, top - (uint64_t)(1 + layout->coroutine.above_awaited) * POINTER) & ~(uint64_t)TAGS;
	return python_kind_of(view, awaited) == KIND_WRAPPER
	           ? python_word(view, awaited + layout->coroutine.wrapped)
	           : awaited;
}

// Returns its frame if it is suspended.
static uint64_t add_call(struct python_view *view, uint64_t coroutine, struct await_chain *chain)
{
	const struct python_layout *layout = &view->python->layout;
	uint64_t frame = coroutine + layout->coroutine.frame;
	frame = layout->minor < 11 ? python_word(view, frame) : frame;
	int8_t state =
	    (int8_t)python_number(view, (layout->minor < 11 ? frame : coroutine) + layout->coroutine.state, 1);
	uint64_t instruction = python_word(view, frame + layout->instruction - layout->instruction % POINTER);
	bool has_begun = layout->minor < 11 ? (int32_t)(instruction >> layout->instruction % 8 * 8) >= 0
	                                    : state >= layout->coroutine.suspended;
	bool is_suspended = has_begun && state < layout->coroutine.executing;
	if (!frame || state > layout->coroutine.executing || (chain->count && !is_suspended))
		return 0;
	chain->is_running = state == layout->coroutine.executing;
	chain->argument = is_suspended ? python_word(view, frame + layout->coroutine.locals) & ~(uint64_t)TAGS : 0;
	chain->calls[chain->count++] = (struct awaiting_call){
	    python_word(view, frame + layout->code) & ~(uint64_t)TAGS, is_suspended ? instruction : 0};
	return is_suspended ? frame : 0;
}

void python_read_chain(struct python_view *view, uint64_t task, struct await_chain *chain)
{
	const struct python_layout *layout = &view->python->layout;
	memset(chain, 0, offsetof(struct await_chain, calls));
	if (python_kind_of(view, task) != KIND_TASK)
		return;
	uint64_t object = python_word(view, task + layout->task.coroutine), frame;
	enum python_kind kind = python_kind_of(view, object), outer = KIND_COROUTINE;
	// A generator may be at a plain yield, and the generator on its stack only the iterator of a loop.
	while (chain->count < MOST_AWAITING_CALLS &&
	       (kind == KIND_COROUTINE || (kind == KIND_GENERATOR && outer == KIND_COROUTINE)) &&
	       (frame = add_call(view, object, chain))) {
		outer = kind;
		object = awaited_by(view, frame);
		kind = python_kind_of(view, object);
	}
	chain->future = chain->is_running ? 0 : python_word(view, task + layout->task.future);
}

static bool is_of_asyncio(const char *function, const char *start)
{
	return text_starts_with(function, start) && strstr(function, "/asyncio/");
}

// These functions of asyncio await a future of their own, and have the tasks in their first argument.
void python_add_awaited(struct python_view *view, const struct await_chain *chain, const char *function,
                        python_objects_t *awaited, size_t most)
{
	if (!chain->future)
		return;
	if (is_of_asyncio(function, "py::TaskGroup."))
		python_add_members(view, python_attribute(view, chain->argument, "_tasks"), awaited, most);
	else if (is_of_asyncio(function, "py::_wait:"))
		python_add_members(view, chain->argument, awaited, most);
	else if (is_of_asyncio(function, "py::wait_for:"))
		array_push(awaited, chain->argument);
	else
		array_push(awaited, chain->future);
	for (size_t i = 0, gatherings = 0; i < awaited->count && gatherings < MOST_NESTED_GATHERINGS; i++)
		if (python_kind_of(view, awaited->items[i]) == KIND_GATHERING) {
			python_add_members(view, python_attribute(view, awaited->items[i], "_children"), awaited, most);
			gatherings++;
		}
}
