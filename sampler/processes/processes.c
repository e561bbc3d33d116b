// The collector's list of processes, through fork, exec and exit.
#include <stdio.h>
#include <sys/mman.h>

#include "sampler/collector_state.h"

#define TIME_TO_SAY_HELLO (50 * MILLISECOND)

bool process_count_cpu_time(struct process *process)
{
	struct collector *collector = process->collector;
	uint64_t own = collector->in_process ? clock_read(CLOCK_THREAD_CPUTIME_ID) : 0;
	uint64_t used = process->cpu_clock ? clock_read(process->cpu_clock) : 0;
	// Once it has been reaped, its last samples are all there is to go by.
	uint64_t more = used ? excess(excess(used, own), process->cpu_seen) : process->sampled_since_seen;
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
	process_drain(process, is_gone);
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
	if (process->channel && !collector->in_process)
		munmap(process->channel, sizeof *process->channel);
	array_each (note, &process->notes)
		free(*note);
	array_free(&process->notes);
	array_free(&process->regions);
	for (size_t i = collector->processes.count; i > 0; i--)
		if (collector->processes.items[i - 1] == process)
			array_remove(&collector->processes, i - 1);
	free(process);
}

struct process *collector_find_process(const struct collector *collector, int pid)
{
	array_each (process, &collector->processes)
		if ((*process)->pid == pid)
			return *process;
	return NULL;
}

void process_log(const struct process *process)
{
	log_process(process->collector->log,
	            &(struct log_process){process->id, (uint32_t)process->pid, process->name, "", process->run});
}

void collector_begin_run(struct collector *collector)
{
	collector->run++;
}

void collector_end_process(struct collector *collector, int pid)
{
	if (collector->ring)
		intake_drain(collector);
	struct process *process = collector_find_process(collector, pid);
	if (process)
		process_end(process, true, clock_now(), NULL);
}

static struct fork_snapshot take_snapshot(struct collector *collector, uint64_t fork_token)
{
	struct fork_snapshot snapshot = {0};
	collector_drain(collector);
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
	// The ring may have the last samples of the program before.
	if (start->channel && collector->ring)
		intake_drain(collector);
	pauses_follow(collector);
	pauses_welcome(process);
	if (collector->starts_late)
		process->cpu_seen = clock_read(process->cpu_clock);
	struct process *before = collector_find_process(collector, start->pid);
	if (before) {
		process_drain(before, true);
		process->cpu_before_exec = before->cpu_before_exec;
		process->cpu_seen = before->cpu_seen;
		process->sampled_by_ring_until = before->sampled_by_ring_until;
		memcpy(process->counted_ticks, before->counted_ticks, sizeof process->counted_ticks);
		before->cpu_clock = 0; // it is its successor's now
		before->sampled_since_seen = 0;
		process_end(before, true, start->time, process);
	}
	if (start->fork_token) {
		struct fork_snapshot snapshot = take_snapshot(collector, start->fork_token);
		process->space = snapshot.space;
		process->agent_start = snapshot.agent_start;
		process->agent_end = snapshot.agent_end;
	}
	map_put(&collector->last_hello, (uint64_t)start->pid, 0, start->time);
	process_log(process);
	array_push(&collector->processes, process);
	if (collector->in_process)
		collector->tracing = tracing_create(process);
}

void processes_drop_snapshots(struct collector *collector, uint64_t before, uint64_t now)
{
	for (size_t i = collector->snapshots.count; i > 0; i--) {
		if (collector->snapshots.items[i - 1].time <= before) {
			if (collector->snapshots.items[i - 1].time + TIME_TO_SAY_HELLO < now)
				log_note(collector->log,
				         "a forked child was not sampled: it was in another network namespace, had no "
				         "free descriptor, or was killed at once; or else fork failed");
			space_clear(&collector->snapshots.items[i - 1].space);
			array_remove(&collector->snapshots, i - 1);
		}
	}
}
