// Acts on the ring engine's records. A process that has an agent too is left to that.
#include <stdio.h>

#include "base/system/files.h"
#include "base/system/proc.h"
#include "sampler/collector_state.h"

#define LONGEST_FORK (100 * MILLISECOND)

// What a thread's group has counted on one CPU until its latest sample there.
struct source {
	uint64_t id;
	uint64_t counts[MOST_GROUPED_EVENTS];
};

static struct thread *ring_thread(struct process *process, int tid, uint64_t time, const char *name)
{
	struct thread *thread = thread_get(process, (uint32_t)tid, time);
	if (!thread->has_begun)
		io_workers_adopt(thread);
	thread->has_begun = true;
	thread->has_clock = thread->is_io_worker || process->collector->ring != NULL;
	thread_rename(thread, name);
	return thread;
}

static struct process *add_process(struct collector *collector, int pid, const char *name, uint64_t time)
{
	collector_add_process(collector, &(struct process_start){.pid = pid, .name = name, .time = time});
	return collector_find_process(collector, pid);
}

void collector_adopt_process(struct collector *collector, int pid)
{
	char name[THREAD_NAME_SIZE + 1];
	struct map threads = {0};
	read_small_file(name, sizeof name, "/proc/%d/comm", pid);
	struct process *process = add_process(collector, pid, name, clock_now());
	files_map_process(&collector->files, &process->space, pid);
	jit_look(process);
	list_threads(pid, living_thread(pid) == pid ? 0 : pid, &threads);
	map_each (entry, &threads) {
		read_small_file(name, sizeof name, "/proc/%d/task/%d/comm", pid, (int)entry->key);
		ring_thread(process, (int)entry->key, clock_now(), name);
	}
	map_free(&threads);
	process->began = clock_now();
	uint64_t used = clock_read(process->cpu_clock);
	// If sonde saw it start, then what it has used since is part of the profile, though it gave no samples.
	if (process->cpu_seen || process->cpu_before_exec)
		collector->totals[TOTAL_CPU_START_UP] += excess(used, process->cpu_before_exec);
	else
		process->cpu_seen = used;
}

// Gives NULL for the older of two groups that a thread has on one CPU.
static struct source *source_of(struct thread *thread, const struct ring_record *record)
{
	struct source *source = map_get_pointer(&thread->sources, (uint64_t)record->cpu, 0);
	if (!source)
		map_put_pointer(&thread->sources, (uint64_t)record->cpu, 0, source = must_new(struct source));
	if (source->id < record->source)
		*source = (struct source){record->source};
	return source->id == record->source ? source : NULL;
}

// Samples may have been lost since the last one, so the others get only this sample's share of what they
// counted.
static void share_counts(struct source *source, const struct ring_record *record, size_t count,
                         uint64_t *counts)
{
	uint64_t leader = excess(record->sample.counts[0], source->counts[0]);
	// What a thread counted before its exec, or before sonde attached, belongs to no sample.
	bool has_start = source->counts[0] || leader / 2 < counts[0];
	for (size_t i = 1; i < count && leader && has_start; i++)
		counts[i] = (uint64_t)((double)excess(record->sample.counts[i], source->counts[i]) * (double)counts[0] /
		                           (double)leader +
		                       0.5);
	memcpy(source->counts, record->sample.counts, sizeof source->counts);
}

static void take_sample(struct process *process, const struct ring_record *record)
{
	struct collector *collector = process->collector;
	const struct event_group *group = ring_group(collector->ring);
	struct thread *thread = ring_thread(process, record->tid, record->time, "");
	struct source *source = source_of(thread, record);
	if (!source)
		return;
	struct periods *periods = ring_periods(collector->ring);
	const struct registers *registers = &record->sample.registers;
	struct raw_sample sample = {
	    .time = record->time,
	    .counts = {periods ? periods_weigh(periods, record) : record->sample.period},
	    .registers = *registers,
	    .memory = {{{registers->value[REGISTER_SP], record->sample.stack_size, ring_record_stack(record)}}},
	    .stack_goes_on = record->sample.stack_goes_on,
	    .copy_is_short = !record->sample.stack_goes_on,
	    .exact_pc = record->sample.exact_pc,
	    .kernel_frames = record->data,
	    .kernel_frame_count = record->sample.kernel_frames,
	};
	share_counts(source, record, group->count, sample.counts);
	if (record->time < process->began)
		return;
	process->sampled_by_ring_until = record->time;
	samples_take(thread, &sample);
}

static void take_fork(struct collector *collector, const struct ring_record *record)
{
	struct process *parent = collector_find_process(collector, record->parent);
	struct process *process = collector_find_process(collector, record->pid);
	if (!process && parent) {
		process = add_process(collector, record->pid, parent->name, record->time);
		space_copy(&process->space, &parent->space);
	}
	if (process && !process->channel && !map_get(&process->threads, (uint64_t)record->tid, 0))
		ring_thread(process, record->tid, record->time, process->name);
}

static void take_exit(struct process *process, const struct ring_record *record)
{
	struct thread *thread = map_get_pointer(&process->threads, (uint64_t)record->tid, 0);
	struct periods *periods = ring_periods(process->collector->ring);
	if (thread && periods)
		periods_note_exit(periods, record, thread->sources.count);
	if (thread)
		thread_end(thread, record->time, 0);
	if (!process->threads.count)
		process_end(process, true, record->time, NULL);
}

static void take_record(struct collector *collector, const struct ring_record *record)
{
	const char *text = (const char *)record->data;
	struct process *process = collector_find_process(collector, record->pid);
	if (record->type == PERF_RECORD_COMM && record->is_exec && (!process || process->began < record->time))
		process = add_process(collector, record->pid, text, record->time);
	// The record of its beginning was lost.
	if (record->type == PERF_RECORD_SAMPLE && !process &&
	    clock_getcpuclockid(record->pid, &(clockid_t){0}) == 0)
		collector_adopt_process(collector, record->pid);
	if (!process || process->channel)
		return;
	switch (record->type) {
	case PERF_RECORD_SAMPLE: take_sample(process, record); break;
	case PERF_RECORD_COMM: ring_thread(process, record->tid, record->time, text); break;
	case PERF_RECORD_EXIT: take_exit(process, record); break;
	case PERF_RECORD_MMAP2:
		files_map(&collector->files, &process->space, process->pid,
		          &(struct mapping){record->map.start, record->map.start + record->map.size, record->map.offset,
		                            record->map.inode, text});
		break;
	default: break;
	}
}

size_t intake_drain(struct collector *collector)
{
	ring_records_t records = {0};
	uint64_t *totals = collector->totals;
	struct buffer_drops drops = ring_take(collector->ring, &records);
	totals[TOTAL_DROPPED_BY_LIMIT] += drops.by_limit;
	totals[TOTAL_DROPPED_RING_FULL] += drops.queue_full;
	array_each (item, &records) {
		struct ring_record *record = *item;
		if (record->type == PERF_RECORD_LOST) {
			totals[TOTAL_DROPPED_RING_FULL] += record->lost;
			collector->has_lost_records = true;
		} else if (record->type == PERF_RECORD_THROTTLE) {
			totals[TOTAL_THROTTLES]++;
		} else if (record->type == PERF_RECORD_FORK) {
			take_fork(collector, record);
		} else {
			take_record(collector, record);
		}
		free(record);
	}
	size_t count = records.count;
	array_free(&records);
	return count;
}

void intake_retune(struct collector *collector)
{
	enum { TIME_PER_RENEWAL = 200 };
	struct periods *periods = ring_periods(collector->ring);
	if (!periods)
		return;
	periods_retune(periods);
	if (!periods->wants_renewal || clock_now() < collector->next_renewal)
		return;
	collector->renewal_began = clock_now();
	intake_drain(collector);
	uint64_t effort = clock_read(CLOCK_THREAD_CPUTIME_ID);
	ARRAY(int) pids = {0};
	array_each (process, &collector->processes)
		if (!(*process)->channel)
			array_push(&pids, (*process)->pid);
	ring_follow_afresh(collector->ring, pids.items, pids.count);
	array_free(&pids);
	periods->wants_renewal = false;
	collector->renewal_ended = clock_now();
	collector->next_renewal = clock_now() + (clock_read(CLOCK_THREAD_CPUTIME_ID) - effort) * TIME_PER_RENEWAL;
}

// A fork that was under way as the events were renewed has inherited only those that were then closed.
static bool may_lack_events(const struct thread *thread)
{
	const struct collector *collector = thread->process->collector;
	return collector->renewal_ended && !thread->sources.count &&
	       thread->logged.begin < collector->renewal_ended + LONGEST_FORK &&
	       thread->logged.begin > collector->renewal_began;
}

void intake_review(struct collector *collector, uint64_t now)
{
	array_each (process, &collector->processes) {
		if ((*process)->channel)
			continue;
		// One of them may have told of new code.
		if (collector->has_lost_records)
			files_map_process(&collector->files, &(*process)->space, (*process)->pid);
		map_each (entry, &(*process)->threads) {
			struct thread *thread = (struct thread *)entry->value;
			deep_stack_review(&thread->deep, now);
			if (may_lack_events(thread)) {
				ring_periods(collector->ring)->wants_renewal = true;
				files_map_process(&collector->files, &(*process)->space, (*process)->pid);
			}
		}
	}
	collector->has_lost_records = false;
}

void intake_finish(struct collector *collector)
{
	intake_drain(collector);
	if (collector->options.mode != MODE_EVENT || collector->has_had_agent)
		return;
	struct ring_totals totals = ring_totals(collector->ring);
	// The count is of the whole time.
	if (!collector->totals[TOTAL_TIME_PAUSED] && collector->info.start == collector->start)
		collector->totals[TOTAL_EVENTS_COUNTED] = totals.counted;
	collector_count_pmu_time(collector, totals.enabled, totals.running);
}
