#include "sampler/sources/wait_poller/single_poll.h"

#include "sampler/sources/wait_poller/thread_waits.h"

extern const struct source_operations wait_poller_source;

static struct poller *poller_of(const struct collector *collector)
{
	struct source **source = collector->sources.items;
	while ((*source)->operations != &wait_poller_source)
		source++;
	return (struct poller *)*source;
}

bool single_poll(struct thread *thread)
{
	struct poller *poller = poller_of(thread->process->collector);
	struct thread_waits *waits = must_new(struct thread_waits);
	poller->descriptors_left = 0;
	// A poll that meets unknown code asks for one more.
	do {
		// With no past, and any amount of time unobserved, the poll has no time to log.
		*waits = (struct thread_waits){.poller = poller,
		                               .thread = thread,
		                               .files = {thread->process->pid, thread->task, -1, -1},
		                               .unobserved_time = INT64_MAX / 2,
		                               .is_retrying = waits->is_retrying};
		bool is_second = waits->is_retrying;
		if (!waits_poll(poller, waits) || is_second)
			break;
	} while (waits->is_retrying);
	if (waits->is_waiting)
		thread->of_source[poller->source.slot] = waits;
	else
		free(waits);
	return thread->wait;
}

void single_poll_find_other_thread(struct thread *thread)
{
	struct collector *collector = thread->process->collector;
	struct thread_waits *waits = thread->of_source[poller_of(collector)->source.slot];
	struct wait_party *other = &waits->cause.wait.other;
	if (!other->tid)
		other->tid = party_of_process(other->relation, collector, (int)other->pid).tid;
}

void single_polls_watch(struct collector *collector)
{
	deadlocks_watch(poller_of(collector));
}

void single_polls_compare(struct process *process)
{
	size_t slot = poller_of(process->collector)->source.slot;
	map_each (entry, &process->threads) {
		struct thread_waits *waits = ((struct thread *)entry->value)->of_source[slot];
		if (waits)
			deadlock_search(waits);
	}
}

bool single_poll_is_outdated(const struct thread *thread)
{
	return !waits_is_still_blocked(thread->of_source[poller_of(thread->process->collector)->source.slot]);
}

uint32_t single_poll_end(struct thread *thread, struct wait_cause *cause)
{
	struct poller *poller = poller_of(thread->process->collector);
	struct thread_waits *waits = thread->of_source[poller->source.slot];
	uint32_t stack = waits->wait.stack;
	causes_end(poller->causes, thread, &waits->cause, true);
	*cause = waits->cause;
	thread->wait = thread->of_source[poller->source.slot] = NULL;
	free(waits);
	return stack;
}
