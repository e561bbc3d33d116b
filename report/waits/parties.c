#include "report/waits/parties.h"

#include <inttypes.h>

static int by_key_and_thread(const void *left, const void *right)
{
	const struct party_thread *a = left, *b = right;
	return a->key != b->key ? compare_u64(a->key, b->key) : compare_u64(a->thread, b->thread);
}

party_index_t party_index_of(const struct profile *profile)
{
	party_index_t index = {0};
	for (uint32_t i = 1; i < profile->threads.count; i++) {
		const struct profile_thread *thread = &profile->threads.items[i];
		array_push(&index,
		           {(uint64_t)profile->processes.items[thread->process].pid << 32 | (uint32_t)thread->tid, i});
	}
	array_sort(&index, by_key_and_thread);
	return index;
}

struct party_threads party_threads(const party_index_t *index, const struct wait_party *party)
{
	uint64_t key = (uint64_t)party->pid << 32 | party->tid;
	if (!party->relation || !party->pid || !index->count)
		return (struct party_threads){0};
	return (struct party_threads){index->items + array_count_up_to(index, key - 1),
	                              index->items + array_count_up_to(index, party->tid ? key : key | UINT32_MAX)};
}

char *describe_thread(const struct profile *profile, uint32_t index)
{
	const struct profile_thread *thread = &profile->threads.items[index];
	const struct profile_process *process = &profile->processes.items[thread->process];
	const char *name = *thread->name ? thread->name : "(no name)";
	// An .mlpd log may have no thread ids, and a task's is made up.
	if (!thread->tid || is_task_tid(thread->tid))
		return must_strdup(name);
	if (thread->tid == process->pid)
		return must_format("%s (pid %u)", name, process->pid);
	if (profile->processes.count <= 2)
		return must_format("%s (tid %" PRIu64 ")", name, thread->tid);
	return must_format("%s (tid %" PRIu64 " of %s, pid %u)", name, thread->tid, process->name, process->pid);
}

char *describe_party(const struct profile *profile, const party_index_t *index, const struct wait_party *party)
{
	struct party_threads threads = party_threads(index, party);
	if (threads.first == threads.end && is_task_tid(party->tid))
		return must_strdup("async task");
	if (threads.first == threads.end && party->tid)
		return must_format("thread %u, which was not seen in that process", party->tid);
	if (threads.first == threads.end)
		return must_format("%s (pid %u, not recorded)", *party->name ? party->name : "a process", party->pid);
	uint32_t last = threads.end[-1].thread;
	if (party->tid || threads.first->key == threads.end[-1].key)
		return describe_thread(profile, last);
	return must_format("some thread of %s (pid %u)",
	                   profile->processes.items[profile->threads.items[last].process].name, party->pid);
}

char *describe_object(const struct log_wait *wait)
{
	const char *noun = noun_before_name(wait->object, wait->name);
	return must_format("%s%s%s", noun, *noun && *wait->name ? " " : "", wait->name);
}
