// CPython's global interpreter lock, from 3.7 on: a flag beside a condition variable, inside _PyRuntime.
#include "base/text.h"
#include "sampler/runtimes/python/python.h"

// What struct _gil_runtime_state has in front of its condition variable.
struct gil {
	uint64_t interval, last_holder;
	int32_t is_locked, padding;
	uint64_t switches;
};

// The holder's thread state has its pthread_t, at an offset that moves with the version.
static struct thread *thread_of_state(struct thread *waiter, uint64_t state)
{
	enum { HANDLE_ALIGNMENT = 64 };
	uint64_t words[26];
	if (!thread_read_memory(waiter, state, words, sizeof words))
		return NULL;
	for (size_t i = 0; i < COUNT_OF(words); i++)
		if (words[i] && words[i] % HANDLE_ALIGNMENT == 0)
			map_each (entry, &waiter->process->threads)
				if (thread_has_handle((struct thread *)entry->value, words[i]))
					return (struct thread *)entry->value;
	return NULL;
}

// The futex words lie 32 or 40 bytes into a condition variable, by glibc's version.
static struct wait_party find_holder(struct thread *waiter, const struct wait_cause *cause)
{
	struct gil gil;
	struct thread *holder = NULL;
	for (uint64_t offset = 32; offset <= 40 && !holder; offset += 8)
		if (thread_read_memory(waiter, waker_key_of_futex(cause->address) - offset - sizeof gil, &gil,
		                       sizeof gil) &&
		    gil.is_locked == 1 && !gil.padding)
			holder = thread_of_state(waiter, gil.last_holder);
	return party_of_thread(RELATION_HOLDER, holder == waiter ? NULL : holder);
}

// _PyRuntime has no condition variable but the GIL's two.
bool python_explain_wait(UNUSED void **state, const struct blocked_thread *blocked, struct wait_cause *cause)
{
	if (cause->wait.object != OBJECT_CONDITION || !text_starts_with(cause->name, "_PyRuntime+"))
		return false;
	cause->wait.object = OBJECT_GIL;
	*cause->name = 0;
	// Only a thread that wants the lock waits with a timeout, after which it asks the holder to let go.
	if (cause->wait.has_timeout && !blocked->call->is_i386) {
		cause->find_holder = find_holder;
		cause->needs_other = true;
	}
	return true;
}
