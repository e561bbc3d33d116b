// Waits for a child. Where any of several will do, only the end of the wait tells which it was.
#include <sys/wait.h>

#include "base/system/proc.h"
#include "sampler/causes/state.h"

enum { MOST_CHILDREN = 256 };

enum life { ALIVE, ZOMBIE, REAPED };

static enum life life_of(int pid)
{
	struct task_status status;
	return process_has_memory(pid)                    ? ALIVE
	       : !read_task_status(pid, 0, &status)       ? REAPED
	       : status.is_exiting && status.threads == 1 ? ZOMBIE
	                                                  : ALIVE;
}

static bool is_listed(const struct wait_cause *cause, int pid)
{
	array_each (each, &cause->children)
		if (*each == pid)
			return true;
	return false;
}

void children_note(struct causes *causes, struct thread *thread, struct wait_cause *cause)
{
	uint32_t known = cause->last_process_id;
	cause->last_process_id = causes->collector->last_process_id;
	if (known == cause->last_process_id || causes->collector->setup.is_snapshot)
		return;
	array_each (item, &causes->collector->processes) {
		struct process *process = *item;
		if (!process->parent)
			process->parent = (int)max_u64(process_status_number(process->pid, "\nPPid:"), 1);
		// One that had ended before the wait began does not end it.
		if (process->id > known && process->parent == thread->process->pid &&
		    cause->children.count <= MOST_CHILDREN && !is_listed(cause, process->pid) &&
		    life_of(process->pid) == ALIVE)
			array_push(&cause->children, process->pid);
	}
}

int children_find_ended(const struct wait_cause *cause)
{
	if (cause->children.count > MOST_CHILDREN)
		return -1;
	int found[] = {[ZOMBIE] = 0, [REAPED] = 0};
	array_each (pid, &cause->children) {
		enum life life = life_of(*pid);
		found[life] = found[life] ? -1 : *pid;
	}
	return found[REAPED] ? found[REAPED] : found[ZOMBIE];
}

// A snapshot's collector does not have them.
static void list_from_kernel(const struct process *process, struct wait_cause *cause)
{
	struct map children = {0};
	map_each (entry, &process->threads)
		list_children(process->pid, ((const struct thread *)entry->value)->task, &children);
	map_each (child, &children)
		if (!is_listed(cause, (int)child->key) && life_of((int)child->key) == ALIVE)
			array_push(&cause->children, (int)child->key);
	map_free(&children);
}

static uint32_t own_pid_of(const struct collector *collector, int pid)
{
	struct process *process = collector_find_process(collector, pid);
	return process ? process_own_pid(process) : (uint32_t)own_thread_id(pid, pid);
}

// `pid` is as the program knows it, or 0 for any child.
static void describe_child(struct causes *causes, struct thread *thread, struct wait_cause *cause, int pid)
{
	struct collector *collector = causes->collector;
	cause->wait.object = OBJECT_CHILD;
	bool has_our_pids = process_own_pid(thread->process) == (uint32_t)thread->process->pid;
	int child = has_our_pids ? pid : 0;
	cause->is_for_any_child = !pid;
	if (!child && collector->setup.is_snapshot)
		list_from_kernel(thread->process, cause);
	else if (!child)
		children_note(causes, thread, cause);
	array_each (each, &cause->children)
		if (pid ? own_pid_of(collector, *each) == (uint32_t)pid : cause->children.count == 1)
			child = *each;
	cause->wait.other = child ? party_of_process(RELATION_AWAITED, collector, child) : (struct wait_party){0};
	cause->needs_other = child;
	// A child's agent may not have been heard from yet, and it may start or end threads.
	cause->is_incomplete = true;
}

void describe_wait4(struct causes *causes, struct thread *thread, struct wait_cause *cause)
{
	int pid = (int)cause->call.arguments[0];
	describe_child(causes, thread, cause, pid > 0 ? pid : 0);
}

void describe_waitid(struct causes *causes, struct thread *thread, struct wait_cause *cause)
{
	describe_child(causes, thread, cause,
	               (int)cause->call.arguments[0] == P_PID ? (int)cause->call.arguments[1] : 0);
}

// It lasts until the new child's exec, before which the collector does not know of it.
void describe_vfork(UNUSED struct causes *causes, UNUSED struct thread *thread, struct wait_cause *cause)
{
	cause->wait.object = OBJECT_CHILD;
}
