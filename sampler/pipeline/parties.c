// From the ids and handles in a program's memory to the threads of the recording.
#include <sys/syscall.h>
#include <unistd.h>

#include "base/system/files.h"
#include "base/system/proc.h"
#include "sampler/pipeline/state.h"

uint32_t process_own_pid(struct process *process)
{
	if (!process->own_pid) {
		int own = own_thread_id(process->pid, process->pid);
		process->own_pid = (uint32_t)(own ? own : process->pid);
	}
	return process->own_pid;
}

// An agent reports the ids that the program sees. The kernel reports ours.
struct thread *thread_by_own_id(struct process *process, uint32_t tid)
{
	if (process->has_other_pids || process_own_pid(process) == (uint32_t)process->pid)
		return map_get_pointer(&process->threads, tid, 0);
	map_each (entry, &process->threads) {
		struct thread *thread = (struct thread *)entry->value;
		if (!thread->own_tid)
			thread->own_tid = (uint32_t)own_thread_id(process->pid, thread->task);
		if (tid && thread->own_tid == tid)
			return thread;
	}
	return NULL;
}

// A pthread_t is the address of libc's record of the thread. glibc keeps the head of the thread's robust list
// in there, and the kernel knows where that is.
bool thread_has_handle(struct thread *thread, uint64_t address)
{
	enum { RECORD_BEFORE_HEAD = 768, RECORD_AFTER_HEAD = 1280, SMALLEST_RECORD = 192 };
	size_t size;
	if (!thread->robust_list && syscall(SYS_get_robust_list, thread->task, &thread->robust_list, &size))
		thread->robust_list = 0;
	return (thread->logged.handle && address - thread->logged.handle < SMALLEST_RECORD) ||
	       (thread->robust_list &&
	        address + RECORD_BEFORE_HEAD - thread->robust_list < RECORD_BEFORE_HEAD + RECORD_AFTER_HEAD);
}

struct wait_party party_of_thread(enum wait_relation relation, const struct thread *thread)
{
	return thread ? (struct wait_party){relation, (uint32_t)thread->process->pid, thread->logged.tid}
	              : (struct wait_party){0};
}

struct wait_party party_of_task(const struct process *process, uint32_t position)
{
	return (struct wait_party){RELATION_AWAITED, (uint32_t)process->pid, FIRST_TASK_TID + position};
}

struct wait_party party_of_process(enum wait_relation relation, const struct collector *collector, int pid)
{
	struct wait_party party = {relation, (uint32_t)pid};
	const struct process *process = collector_find_process(collector, pid);
	if (!process)
		read_small_file(party.name, sizeof party.name, "/proc/%d/comm", pid);
	else if (process->threads.count == 1 && count_threads(pid) <= 1) // the collector may not know all yet
		map_each (entry, &process->threads)
			party.tid = (uint32_t)entry->key;
	return party;
}

struct thread *thread_of_party(const struct collector *collector, const struct wait_party *party)
{
	const struct process *process = party->relation ? collector_find_process(collector, (int)party->pid) : NULL;
	return process ? map_get_pointer(&process->threads, party->tid, 0) : NULL;
}
