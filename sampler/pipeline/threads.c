// The collector's list of each process's threads.
#include <stdio.h>
#include <unistd.h>

#include "base/system/files.h"
#include "base/system/proc.h"
#include "sampler/pipeline/state.h"

// The id that a thread in another pid namespace has in ours, or 0 if it is gone.
static int outer_id(const struct process *process, uint32_t tid)
{
	struct map tasks = {0};
	int found = 0;
	list_threads(process->pid, 0, &tasks);
	map_each (entry, &process->threads)
		map_remove(&tasks, (uint64_t)((struct thread *)entry->value)->task, 0);
	map_each (entry, &tasks)
		if (own_thread_id(process->pid, (int)entry->key) == (int)tid)
			found = (int)entry->key;
	map_free(&tasks);
	return found;
}

struct thread *thread_get(struct process *process, uint32_t tid, uint64_t time)
{
	struct thread *thread = map_get_pointer(&process->threads, tid, 0);
	if (thread)
		return thread;
	struct collector *collector = process->collector;
	thread = must_new(struct thread);
	thread->process = process;
	thread->task = process->has_other_pids ? outer_id(process, tid) : (int)tid;
	thread->last_active = time;
	thread->logged = (struct log_thread){
	    .id = ++collector->last_thread_id, .process = process->id, .tid = tid, .begin = time};
	map_put_pointer(&process->threads, tid, 0, thread);
	sources_call(collector, on.thread_began, thread, time, 0);
	return thread;
}

struct thread *thread_adopt(struct process *process, int tid, uint64_t time, const char *name)
{
	struct thread *thread = thread_get(process, (uint32_t)tid, time);
	if (!thread->has_begun) {
		sources_call(process->collector, on.thread_found, thread);
		thread->has_begun = true;
		thread->has_clock |= process->collector->setup.ring != NULL;
	}
	if (!thread->named_by_runtime)
		thread_rename(thread, name);
	return thread;
}

void thread_set_handle(struct thread *thread, uint64_t handle)
{
	// More would slow mprof-report down, which searches its threads one by one.
	enum { DISTINCT_USES = 256 };
	if (thread->logged.handle == handle)
		return;
	uint64_t uses = map_get(&thread->process->handle_uses, handle, 0);
	map_put(&thread->process->handle_uses, handle, 0, uses + 1);
	thread->logged.handle = handle;
	thread->logged.reuse = uses % DISTINCT_USES;
}

void thread_rename(struct thread *thread, const char *name)
{
	char *old = (char *)thread->logged.name;
	if (old && (!*name || strcmp(old, name) == 0))
		return;
	thread->logged.name = must_strndup(name, 256);
	free(old);
	log_thread(thread->process->collector->log, &thread->logged);
	thread->process->collector->logged_since_flush++;
}

static void release(struct thread *thread, uint64_t time, uint64_t cpu_time)
{
	struct collector *collector = thread->process->collector;
	if (thread->held_count) {
		jit_read_last(thread->process, true);
		samples_release(thread);
	}
	sources_call(collector, on.thread_ended, thread, time, cpu_time);
	if (!thread->has_begun && thread->is_unannounced && collector->options.sample)
		collector->totals[TOTAL_THREADS_UNSAMPLED]++;
	log_thread_end(collector->log, &thread->logged, time);
	array_free(&thread->path);
	deep_stack_free(&thread->deep);
	script_thread_free(thread);
	free((char *)thread->logged.name);
	free(thread);
}

void thread_end(struct thread *thread, uint64_t time, uint64_t cpu_time)
{
	map_remove(&thread->process->threads, thread->logged.tid, 0);
	release(thread, time, cpu_time);
}

void threads_end_all(struct process *process, uint64_t time)
{
	map_each (entry, &process->threads)
		release((struct thread *)entry->value, time, 0);
	map_free(&process->threads);
	map_free(&process->handle_uses);
	map_free(&process->unannounced);
}

bool thread_name_by_runtime(struct thread *thread)
{
	const struct runtime_reader *const *readers = thread->process->collector->runtime_readers;
	for (size_t i = 0; readers[i]; i++)
		if (readers[i]->name_thread && readers[i]->name_thread(&thread->process->of_runtime[i], thread))
			return true;
	return false;
}

static void read_name(struct thread *thread, uint64_t now)
{
	char name[THREAD_NAME_SIZE + 1];
	thread->name_checked = now;
	if (thread_name_by_runtime(thread) || thread->named_by_runtime)
		return;
	read_small_file(name, sizeof name, "/proc/%d/task/%d/comm", thread->process->pid, thread->task);
	thread_rename(thread, name);
}

static void compare_with_kernel(struct process *process, uint64_t now)
{
	struct map present = {0};
	if (!list_threads(process->pid, process->collector->setup.in_process ? gettid() : 0, &present))
		return;
	ARRAY(struct thread *) missing = {0};
	map_each (entry, &process->threads) {
		struct thread *thread = (struct thread *)entry->value;
		// A notice of its end may still be in the channel, so one that announced itself gets a second chance.
		bool was_missing = thread->was_missing || !thread->has_begun;
		thread->was_missing = !map_get(&present, entry->key, 0);
		if (thread->was_missing && was_missing)
			array_push(&missing, thread);
	}
	array_each (thread, &missing)
		thread_end(*thread, now, 0);
	// One that is seen only once may be about to announce itself, or about to exit.
	struct map unannounced = {0};
	struct task_status status;
	map_each (entry, &present) {
		if (map_get(&process->threads, entry->key, 0) || entry->key == (uint64_t)process->pid)
			continue;
		if (map_get(&process->unannounced, entry->key, 0) ||
		    (read_task_status(process->pid, (int)entry->key, &status) && status.is_io_worker)) {
			struct thread *thread = thread_get(process, (uint32_t)entry->key, now);
			thread->is_unannounced = true;
			sources_call(process->collector, on.thread_found, thread);
			read_name(thread, now);
		}
		map_put(&unannounced, entry->key, 0, 1);
	}
	map_free(&process->unannounced);
	process->unannounced = unannounced;
	array_free(&missing);
	map_free(&present);
}

void threads_refresh(struct process *process, uint64_t now)
{
	if (process->is_executing)
		return;
	// A thread can only have renamed itself if it ran. Most do so early on.
	map_each (entry, &process->threads) {
		struct thread *thread = (struct thread *)entry->value;
		uint64_t interval = min_u64(saturating_sub(thread->name_checked, thread->logged.begin), SECOND);
		if (thread->last_active > thread->name_checked && now > thread->name_checked + interval)
			read_name(thread, now);
	}
	size_t count = process->has_other_pids ? 0 : count_threads(process->pid);
	if (count && count != process->threads.count + process->collector->setup.in_process)
		compare_with_kernel(process, now);
}
