// The waits of a cycle were seen at different times. They make a deadlock only if all of them hold at once.
#include "sampler/sources/wait_poller/thread_waits.h"

static struct thread_waits *awaited_by(const struct thread_waits *waits)
{
	const struct source *source = &waits->poller->source;
	const struct thread *other =
	    waits->is_waiting && waits->cause.needs_other && waits->cause.wait.other.relation != RELATION_WAKER
	        ? thread_of_party(source->collector, &waits->cause.wait.other)
	        : NULL;
	return other ? other->of_source[source->slot] : NULL;
}

static bool has_same_holder(struct thread_waits *waits)
{
	const struct wait_cause *cause = &waits->cause;
	struct wait_party holder =
	    cause->find_holder ? cause->find_holder(waits->thread, cause) : cause->wait.other;
	return holder.relation && holder.pid == cause->wait.other.pid && holder.tid == cause->wait.other.tid;
}

// A thread that has been woken, but has not had a CPU yet, still has its old schedstat.
bool waits_is_still_blocked(struct thread_waits *waits)
{
	struct system_call call;
	struct schedule schedule;
	int *descriptors_left = &waits->poller->descriptors_left;
	return task_read_blocked(&waits->files, descriptors_left, &call) &&
	       task_read_schedule(&waits->files, descriptors_left, &schedule) &&
	       schedule.slices == waits->last.slices;
}

bool cycle_find(struct thread_waits *waits, struct cycle *cycle)
{
	struct thread_waits *next = waits;
	cycle->length = 0;
	if (waits->cause.wait.cycle || !waits->cause.needs_other)
		return false;
	do {
		cycle->waits[cycle->length++] = next;
		next = awaited_by(next);
	} while (next && next != waits && cycle->length < LONGEST_CYCLE);
	return next == waits;
}

bool cycle_has_same_holders(const struct cycle *cycle)
{
	for (size_t i = 0; i < cycle->length; i++)
		if (!has_same_holder(cycle->waits[i]))
			return false;
	return true;
}

void deadlock_search(struct thread_waits *waits)
{
	struct cycle cycle;
	bool holds = cycle_find(waits, &cycle) && cycle_has_same_holders(&cycle), is_for_good = true;
	for (size_t i = 0; i < cycle.length && holds; i++) {
		holds = waits_is_still_blocked(cycle.waits[i]);
		is_for_good = is_for_good && cycle.waits[i]->cause.cannot_give_up;
	}
	for (size_t i = 0; i < cycle.length && holds; i++) {
		cycle.waits[i]->cause.wait.cycle = CYCLE_STAYED;
		cycle.waits[i]->is_stuck_for_good = is_for_good;
	}
}
