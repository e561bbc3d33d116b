// The collector's list of processes, through fork, exec and exit.
#include <stdio.h>
#include <sys/mman.h>

#include "base/system/files.h"
#include "base/system/proc.h"
#include "sampler/pipeline/state.h"

void collector_add_file(struct collector *collector, int descriptor)
{
	files_add(&collector->files, descriptor);
}

void collector_fetch_files_by(struct collector *collector, void (*fetch)(void *context), void *context)
{
	collector->files.fetch = fetch;
	collector->files.fetch_context = context;
}

bool process_count_cpu_time(struct process *process)
{
	struct collector *collector = process->collector;
	uint64_t own = collector->setup.in_process ? clock_read(CLOCK_THREAD_CPUTIME_ID) : 0;
	uint64_t used = process->cpu_clock ? clock_read(process->cpu_clock) : 0;
	// Once it has been reaped, its last samples are all there is to go by.
	uint64_t more =
	    used ? saturating_sub(saturating_sub(used, own), process->cpu_seen) : process->sampled_since_seen;
	process->sampled_since_seen = 0;
	collector->totals[TOTAL_CPU_USED] += more;
	process->cpu_seen += more;
	return used != 0;
}

void process_end(struct process *process, bool is_gone, uint64_t time, struct process *successor)
{
	struct collector *collector = process->collector;
	pauses_follow(collector);
	if (!successor)
		jit_read(process);
	sources_call(collector, drain_process, process, is_gone);
	process_count_cpu_time(process);
	regions_update(process);
	// What has been written since the exec is the successor's.
	if (successor)
		jit_hand_over(process, successor);
	else
		jit_read_last(process, false);
	threads_end_all(process, time);
	jit_close(process);
	array_free(&process->held);
	space_clear(&process->space);
	rule_cache_free(&process->rules);
	map_free(&process->script.chains);
	map_free(&process->script.frame_kinds);
	if (process->channel && !collector->setup.in_process)
		munmap(process->channel, sizeof *process->channel);
	sources_call(collector, on.process_ended, process);
	for (size_t i = 0; collector->runtime_readers[i]; i++)
		if (process->of_runtime[i])
			collector->runtime_readers[i]->release(process->of_runtime[i]);
	if (process->sampled_until)
		map_put(&collector->unsampled.sampled_until, (uint64_t)process->pid, 0, process->sampled_until);
	array_free(&process->regions);
	free(process->command);
	array_remove(&collector->processes, process->index);
	if (process->index < collector->processes.count)
		collector->processes.items[process->index]->index = process->index;
	map_remove(&collector->processes_by_pid, (uint64_t)process->pid, 0);
	free(process);
}

struct process *collector_find_process(const struct collector *collector, int pid)
{
	return map_get_pointer(&collector->processes_by_pid, (uint64_t)pid, 0);
}

void process_log(const struct process *process)
{
	log_process(process->collector->log,
	            &(struct log_process){process->id, (uint32_t)process->pid, process->name, "", process->run,
	                                  process->command});
}

char *command_from_words(const char *words, size_t size)
{
	enum { KEPT_AT_EACH_END = 2000 };
	bool has_end = size < LONGEST_COMMAND_READ;
	char *command = must_calloc(size + 1, 1);
	for (size_t i = 0; i < size; i++)
		command[i] = (char)(words[i] ? words[i] : ' ');
	// A title is padded to the length of the words that it has replaced.
	while (size && command[size - 1] == ' ')
		command[--size] = 0;
	if (size <= 2 * (size_t)KEPT_AT_EACH_END)
		return command;
	char *ends = must_format("%.*s ...%s%s", KEPT_AT_EACH_END, command, has_end ? " " : "",
	                         has_end ? command + size - KEPT_AT_EACH_END : "");
	free(command);
	return ends;
}

void process_set_command(struct process *process, char *command)
{
	free(process->command);
	process->command = command;
	process_log(process);
}

void collector_begin_run(struct collector *collector)
{
	collector->run++;
}

void collector_end_process(struct collector *collector, int pid)
{
	sources_call(collector, drain, clock_now());
	struct process *process = collector_find_process(collector, pid);
	if (process)
		process_end(process, true, clock_now(), NULL);
}

static struct fork_snapshot take_snapshot(struct collector *collector, uint64_t fork_token)
{
	struct fork_snapshot snapshot = {0};
	sources_drain(collector);
	for (size_t i = collector->snapshots.count; i > 0; i--) {
		if (collector->snapshots.items[i - 1].token == fork_token) {
			snapshot = collector->snapshots.items[i - 1];
			array_remove(&collector->snapshots, i - 1);
			break;
		}
	}
	return snapshot;
}

void collector_discard_fork(struct collector *collector, uint64_t fork_token)
{
	struct fork_snapshot snapshot = take_snapshot(collector, fork_token);
	space_clear(&snapshot.space);
}

static void list_process(struct process *process)
{
	struct collector *collector = process->collector;
	process_log(process);
	process->index = collector->processes.count;
	array_push(&collector->processes, process);
	map_put_pointer(&collector->processes_by_pid, (uint64_t)process->pid, 0, process);
}

// Its hello has come after the news of the program that it went on to execute.
static void add_ended_process(struct process *process, struct process *successor)
{
	process->cpu_clock = 0;
	list_process(process);
	process_end(process, true, successor->began, NULL);
	map_put_pointer(&successor->collector->processes_by_pid, (uint64_t)successor->pid, 0, successor);
}

void collector_add_process(struct collector *collector, const struct process_start *start)
{
	struct process *process = must_new(struct process);
	*process = (struct process){.collector = collector,
	                            .id = ++collector->last_process_id,
	                            .run = collector->run,
	                            .pid = start->pid,
	                            .began = start->time,
	                            .has_other_pids = start->has_other_pids,
	                            .channel = start->channel};
	snprintf(process->name, sizeof process->name, "%s", start->name);
	clock_getcpuclockid(start->pid, &process->cpu_clock);
	collector->has_had_agent |= start->channel != NULL;
	// Another source may still hold samples from before the exec.
	if (start->channel)
		sources_call(collector, drain, clock_now());
	pauses_follow(collector);
	pauses_welcome(process);
	if (collector->setup.starts_late)
		process->cpu_seen = clock_read(process->cpu_clock);
	// This drains the sources, which may add a process of this pid.
	if (start->fork_token) {
		struct fork_snapshot snapshot = take_snapshot(collector, start->fork_token);
		process->space = snapshot.space;
		process->agent_start = snapshot.agent_start;
		process->agent_end = snapshot.agent_end;
	}
	struct process *before = collector_find_process(collector, start->pid);
	// The ring may have seen the whole life of a brief process before its agent's hello is read.
	process->sampled_until =
	    before ? before->sampled_until : map_get(&collector->unsampled.sampled_until, (uint64_t)start->pid, 0);
	sources_call(collector, on.process_began, process, before);
	if (before && start->channel && !before->is_adopted && before->began > start->time) {
		add_ended_process(process, before);
		return;
	}
	if (before)
		sources_call(collector, drain_process, before, true);
	start_up_note_beginning(process, before, start->cpu_time);
	if (before) {
		process->cpu_before_exec = before->cpu_before_exec;
		process->cpu_seen = before->cpu_seen;
		process->sampled_since_seen = before->sampled_since_seen;
		process->parent = before->parent;
		before->cpu_clock = 0; // it is its successor's now
		before->sampled_since_seen = 0;
		process_end(before, true, start->time, process);
	}
	struct map *last_began = &collector->unsampled.last_began;
	map_put(last_began, (uint64_t)start->pid, 0,
	        max_u64(map_get(last_began, (uint64_t)start->pid, 0), start->time));
	list_process(process);
}

// The kernel rounds the start down. Gives 0 if the process is gone.
static uint64_t date_after_start(int pid)
{
	struct task_status status;
	return read_task_status(pid, 0, &status)
	           ? clock_read(CLOCK_REALTIME) - clock_read(CLOCK_BOOTTIME) + status.start_since_boot + SECOND
	           : 0;
}

void collector_adopt_process(struct collector *collector, int pid)
{
	char name[THREAD_NAME_SIZE + 1];
	struct map threads = {0};
	read_small_file(name, sizeof name, "/proc/%d/comm", pid);
	collector_add_process(collector, &(struct process_start){.pid = pid, .name = name, .time = clock_now()});
	struct process *process = collector_find_process(collector, pid);
	struct task_status status;
	process->is_kernel_thread = read_task_status(pid, 0, &status) && status.is_kernel_thread;
	files_map_process(&collector->files, &process->space, pid);
	jit_find_files(process);
	list_threads(pid, living_thread(pid) == pid ? 0 : pid, &threads);
	map_each (entry, &threads) {
		read_small_file(name, sizeof name, "/proc/%d/task/%d/comm", pid, (int)entry->key);
		thread_adopt(process, (int)entry->key, clock_now(), name);
	}
	map_each (entry, &process->threads)
		thread_name_by_runtime((struct thread *)entry->value);
	map_free(&threads);
	process->began = process->cpu_counted_from = clock_now();
	process->is_adopted = true;
	start_up_note_adoption(process);
	process->loaded_by = date_after_start(process->pid);
	uint64_t used = clock_read(process->cpu_clock);
	// If sonde saw it start, then what it has used since is part of the profile, though it gave no samples.
	if (process->cpu_seen || process->cpu_before_exec)
		collector->totals[TOTAL_CPU_START_UP] += saturating_sub(used, process->cpu_before_exec);
	else
		process->cpu_seen = used;
}

void processes_drop_snapshots(struct collector *collector, uint64_t before)
{
	for (size_t i = collector->snapshots.count; i > 0; i--) {
		if (collector->snapshots.items[i - 1].time <= before) {
			space_clear(&collector->snapshots.items[i - 1].space);
			array_remove(&collector->snapshots, i - 1);
		}
	}
}
