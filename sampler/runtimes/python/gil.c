// CPython's global interpreter lock: a flag and its last holder, beside a condition variable.
#include "base/text.h"
#include "sampler/runtimes/python/python.h"

// Up to 3.11 it is part of _PyRuntime. From 3.12 the interpreter's state points to it.
static uint64_t find_gil(struct python *python, struct thread *thread)
{
	struct python_view *view = python_fresh_view(python, thread);
	if (!python->gil)
		python->gil = python->layout.minor < 12
		                  ? python->runtime + python->layout.gil.place
		                  : python_word(view, python_main_interpreter(view) + python->layout.gil.place);
	return python->gil;
}

static struct thread *holder_of(struct python *python, struct thread *reader)
{
	const struct python_layout *layout = &python->layout;
	uint64_t gil = find_gil(python, reader);
	struct python_view *view = python_fresh_view(python, reader);
	if (python_number(view, gil + layout->gil.is_locked, sizeof(int32_t)) != 1)
		return NULL;
	uint64_t handle = python_word(view, python_word(view, gil + layout->gil.holder) + layout->thread_handle);
	map_each (entry, &reader->process->threads)
		if (handle && thread_has_handle((struct thread *)entry->value, handle))
			return (struct thread *)entry->value;
	return NULL;
}

struct thread *python_find_gil_holder(void *state, struct process *process)
{
	struct thread *reader = python_any_thread(process);
	return reader ? holder_of(state, reader) : NULL;
}

static struct wait_party find_holder(struct thread *waiter, UNUSED const struct wait_cause *cause)
{
	struct thread *holder = holder_of(*waiter->process->script.state, waiter);
	return party_of_thread(RELATION_HOLDER, holder == waiter ? NULL : holder);
}

// Without a layout the holder stays unknown, but _PyRuntime has no condition variable other than the GIL's two.
bool python_explain_wait(void **state, const struct blocked_thread *blocked, struct wait_cause *cause)
{
	struct python *python = *state;
	if (cause->wait.object != OBJECT_CONDITION)
		return false;
	bool is_known = python && cause->address - find_gil(python, blocked->thread) < python->layout.gil.size;
	if (!is_known && !text_starts_with(cause->name, "_PyRuntime+"))
		return false;
	cause->wait.object = OBJECT_GIL;
	*cause->name = 0;
	// Only a thread that wants the lock waits with a timeout, after which it asks the holder to let go.
	if (is_known && cause->wait.has_timeout) {
		cause->find_holder = find_holder;
		cause->needs_other = true;
	}
	return true;
}
