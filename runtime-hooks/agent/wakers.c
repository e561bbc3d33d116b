// Notes the thread that is about to end a wait. All of it is safe in a signal handler.
#include "runtime-hooks/agent/state.h"

static struct wakers *wanted_wakers(void)
{
	struct channel *channel = agent ? agent->channel : NULL;
	return channel && atomic_load_explicit(&channel->wants_wakers, memory_order_relaxed) ? &channel->wakers
	                                                                                     : NULL;
}

void agent_note_wake(uint64_t key)
{
	struct wakers *wakers = wanted_wakers();
	if (LIKELY(!wakers))
		return;
	struct waker_slot *set = waker_set_of(wakers, key);
	for (struct waker_slot *slot = set; slot < set + WAKER_SET_SIZE; slot++) {
		const struct thread_slot *own =
		    atomic_load_explicit(&slot->key, memory_order_relaxed) == key ? own_slot() : NULL;
		// Two wakers at once may take the same place. Either is right, so that needs no locked instruction.
		if (own) {
			uint32_t count = atomic_load_explicit(&slot->count, memory_order_relaxed);
			atomic_store_explicit(&slot->tids[count % WAKERS_KEPT], (uint32_t)own->tid, memory_order_relaxed);
			atomic_store_explicit(&slot->count, count + 1, memory_order_release);
		}
	}
}

void agent_note_signal(int pid)
{
	struct wakers *wakers = wanted_wakers();
	const struct thread_slot *own = wakers ? own_slot() : NULL;
	if (!own)
		return;
	__auto_type entry = &wakers->signals[wakers->signal_count++ % SIGNALS_KEPT];
	entry->tid = (uint32_t)own->tid;
	entry->target = (uint32_t)pid;
	entry->time = agent_now();
}
