// The collector's side of sampler/protocol/wakers.h. The program can write there, so nothing is trusted.
#include <stdio.h>

#include "base/system/files.h"
#include "sampler/causes/state.h"

static struct process *process_of(const struct causes *causes, const struct wake_watch *watch)
{
	struct process *process = collector_find_process(causes->collector, watch->pid);
	return process && process->channel && process->id == watch->process_id ? process : NULL;
}

static struct waker_slot *find_slot(struct process *process, uint64_t key, uint64_t stored_key)
{
	struct waker_slot *set = process ? waker_set_of(&process->channel->wakers, key) : NULL;
	for (size_t i = 0; set && i < WAKER_SET_SIZE; i++)
		if (set[i].key == stored_key)
			return &set[i];
	return NULL;
}

void wakers_watch(struct causes *causes, struct wait_cause *cause, int pid, uint64_t key)
{
	struct process *process = collector_find_process(causes->collector, pid);
	if (!process || cause->watch_count == MOST_WATCHES)
		return;
	for (const struct wake_watch *watch = cause->watches; watch < cause->watches + cause->watch_count; watch++)
		if (watch->process_id == process->id && watch->key == key)
			return;
	struct wake_watch *watch = &cause->watches[cause->watch_count++];
	*watch = (struct wake_watch){key, pid, process->id};
	if (!process->channel)
		return;
	struct waker_slot *slot = find_slot(process, key, key);
	if (!slot) {
		// In a full set, some other wait loses its slot. Most likely that is an idle one.
		slot = find_slot(process, key, 0);
		slot = slot
		           ? slot
		           : waker_set_of(&process->channel->wakers, key) + cause->began / MICROSECOND % WAKER_SET_SIZE;
		slot->waiters = 0;
		slot->key = key;
	}
	slot->waiters++;
	watch->count = slot->count;
}

struct wait_party wakers_take(struct causes *causes, const struct thread *waiter, struct wait_cause *cause)
{
	struct wait_party found = {0};
	// A writer gets an rwlock from the last of its readers.
	bool takes_last = cause->wait.object == OBJECT_RWLOCK;
	for (struct wake_watch *watch = cause->watches; watch < cause->watches + cause->watch_count; watch++) {
		struct process *process = process_of(causes, watch);
		const struct waker_slot *slot = find_slot(process, watch->key, watch->key);
		uint32_t count = slot ? slot->count : watch->count;
		for (uint32_t left = (uint32_t)min_u64(count - watch->count, WAKERS_KEPT);
		     left && (takes_last || !found.relation); left--) {
			uint32_t tid = slot->tids[(count - left) % WAKERS_KEPT];
			if (process != waiter->process || tid != waiter->logged.tid)
				found = (struct wait_party){RELATION_WAKER, (uint32_t)watch->pid, tid};
			else if (takes_last)
				break;
		}
		watch->count = count;
	}
	return found;
}

void wakers_unwatch(struct causes *causes, struct wait_cause *cause)
{
	for (const struct wake_watch *watch = cause->watches; watch < cause->watches + cause->watch_count;
	     watch++) {
		struct waker_slot *slot = find_slot(process_of(causes, watch), watch->key, watch->key);
		if (slot && !--slot->waiters)
			slot->key = 0;
	}
	cause->watch_count = 0;
}

static bool share_pids(const struct process *a, const struct process *b)
{
	char paths[2][48];
	snprintf(paths[0], sizeof paths[0], "/proc/%d/ns/pid", a->pid);
	snprintf(paths[1], sizeof paths[1], "/proc/%d/ns/pid", b->pid);
	return (!a->has_other_pids && !b->has_other_pids) || is_same_file(paths[0], paths[1]);
}

struct wait_party wakers_find_signaller(struct causes *causes, struct thread *waiter,
                                        const struct wait_cause *cause)
{
	struct wait_party first = {0};
	uint64_t earliest = UINT64_MAX;
	uint32_t target = process_own_pid(waiter->process);
	array_each (item, &causes->collector->processes) {
		const struct wakers *wakers =
		    (*item)->channel && *item != waiter->process ? &(*item)->channel->wakers : NULL;
		for (size_t i = 0; wakers && i < min_u64(wakers->signal_count, SIGNALS_KEPT); i++) {
			uint64_t time = wakers->signals[i].time;
			if (wakers->signals[i].target == target && time >= cause->began && time < earliest &&
			    share_pids(*item, waiter->process)) {
				earliest = time;
				first = (struct wait_party){RELATION_WAKER, (uint32_t)(*item)->pid, wakers->signals[i].tid};
			}
		}
	}
	return first;
}
