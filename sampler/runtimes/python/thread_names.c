// A thread's name is threading._active[its pthread_t]._name. The kernel gets it only from 3.14, and then at
// most 15 bytes.
#include "sampler/runtimes/python/python.h"

static char *read_name(struct python *python, struct thread *thread, uint64_t thread_state)
{
	struct python_view *view = python_fresh_view(python, thread);
	uint64_t active =
	    python_dict_item(view, python_module_globals(view, &python->threading, "threading"), "_active");
	uint64_t object =
	    python_dict_item_at(view, active, python_word(view, thread_state + python->layout.thread_handle));
	// The threading module makes up a name for a thread that it did not start.
	if (!object || python_kind_of(view, object) == KIND_FOREIGN_THREAD)
		return NULL;
	return python_read_text(python, thread, python_attribute(view, object, "_name"));
}

bool python_name_thread(void **state, struct thread *thread)
{
	scripts_detect(thread->process);
	uint64_t thread_state = *state && thread->task != thread->process->pid ? scripts_find_state(thread) : 0;
	char *name = thread_state ? read_name(*state, thread, thread_state) : NULL;
	// The string may have been freed as it was read.
	char *again = name ? read_name(*state, thread, thread_state) : NULL;
	bool is_named = again && *name && strcmp(name, again) == 0;
	if (is_named) {
		thread->named_by_runtime = true;
		thread_rename(thread, name);
	}
	free(name);
	free(again);
	return is_named;
}
