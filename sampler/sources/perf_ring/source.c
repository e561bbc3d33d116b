// Acts on the ring engine's records. A process that has an agent too is left to that.
#include <unistd.h>

#include "base/system/proc.h"
#include "base/text.h"
#include "sampler/pipeline/state.h"
#include "sampler/protocol/program_kind.h"
#include "sampler/sources/perf_ring/perf_ring.h"

#define LONGEST_FORK (100 * MILLISECOND)

// What a thread's group has counted on one CPU until its latest sample there.
struct cpu_counts {
	uint64_t id;
	uint64_t counts[MOST_GROUPED_EVENTS];
};

struct ring_source {
	struct source source;
	struct ring *ring;
	uint64_t renewal_began, renewal_ended, next_renewal; // of all events
	uint64_t last_review;
	bool has_lost_records;
};

// A map of cpu_counts, or NULL before the thread's first sample.
static struct map *counts_of(const struct ring_source *self, const struct thread *thread)
{
	return thread->of_source[self->source.slot];
}

static struct process *add_process(struct collector *collector, int pid, const char *name, uint64_t time)
{
	collector_add_process(collector, &(struct process_start){.pid = pid, .name = name, .time = time});
	return collector_find_process(collector, pid);
}

// Gives NULL for the older of two groups that a thread has on one CPU.
static struct cpu_counts *counts_on_cpu(struct ring_source *self, struct thread *thread,
                                        const struct ring_record *record)
{
	if (!counts_of(self, thread))
		thread->of_source[self->source.slot] = must_new(struct map);
	struct cpu_counts *on_cpu = map_get_pointer(counts_of(self, thread), (uint64_t)record->cpu, 0);
	if (!on_cpu)
		map_put_pointer(counts_of(self, thread), (uint64_t)record->cpu, 0,
		                on_cpu = must_new(struct cpu_counts));
	if (on_cpu->id < record->source)
		*on_cpu = (struct cpu_counts){record->source};
	return on_cpu->id == record->source ? on_cpu : NULL;
}

// Samples may have been lost since the last one, so each other event's count is scaled by this sample's weight
// over the leader's count.
static void share_counts(struct cpu_counts *on_cpu, const struct ring_record *record, size_t count,
                         uint64_t *counts)
{
	uint64_t leader = saturating_sub(record->sample.counts[0], on_cpu->counts[0]);
	// What a thread counted before its exec, or before sonde attached, belongs to no sample.
	bool has_start = on_cpu->counts[0] || leader / 2 < counts[0];
	for (size_t i = 1; i < count && leader && has_start; i++)
		counts[i] = (uint64_t)((double)saturating_sub(record->sample.counts[i], on_cpu->counts[i]) *
		                           (double)counts[0] / (double)leader +
		                       0.5);
	memcpy(on_cpu->counts, record->sample.counts, sizeof on_cpu->counts);
}

static void take_sample(struct ring_source *self, struct process *process, const struct ring_record *record)
{
	const struct event_group *group = ring_group(self->ring);
	struct thread *thread = thread_adopt(process, record->tid, record->time, "");
	struct cpu_counts *on_cpu = counts_on_cpu(self, thread, record);
	if (!on_cpu)
		return;
	struct periods *periods = ring_periods(self->ring);
	const struct registers *registers = &record->sample.registers;
	struct observation sample = {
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
	share_counts(on_cpu, record, group->count, sample.counts);
	if (record->time < process->began)
		return;
	process->sampled_until = record->time;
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
		thread_adopt(process, record->tid, record->time, process->name);
}

static void take_exit(struct ring_source *self, struct process *process, const struct ring_record *record)
{
	struct thread *thread = map_get_pointer(&process->threads, (uint64_t)record->tid, 0);
	struct periods *periods = ring_periods(self->ring);
	if (thread && periods)
		periods_note_exit(periods, record, counts_of(self, thread) != NULL);
	if (thread)
		thread_end(thread, record->time, 0);
	if (!process->threads.count)
		process_end(process, true, record->time, NULL);
}

static void take_record(struct ring_source *self, const struct ring_record *record)
{
	struct collector *collector = self->source.collector;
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
	case PERF_RECORD_SAMPLE: take_sample(self, process, record); break;
	case PERF_RECORD_COMM: thread_adopt(process, record->tid, record->time, text); break;
	case PERF_RECORD_EXIT: take_exit(self, process, record); break;
	case PERF_RECORD_MMAP2:
		files_map(&collector->files, &process->space, process->pid,
		          &(struct mapping){record->map.start, record->map.start + record->map.size, record->map.offset,
		                            record->map.inode, text});
		break;
	default: break;
	}
}

static void drain(struct source *source, uint64_t until)
{
	struct ring_source *self = (struct ring_source *)source;
	struct collector *collector = source->collector;
	(void)until;
	ring_records_t records = {0};
	uint64_t *totals = collector->totals;
	struct buffer_drops drops = ring_take(self->ring, &records);
	totals[TOTAL_DROPPED_BY_LIMIT] += drops.by_limit;
	totals[TOTAL_DROPPED_BUFFER_FULL] += drops.queue_full;
	array_each (item, &records) {
		struct ring_record *record = *item;
		if (record->type == PERF_RECORD_LOST) {
			totals[TOTAL_DROPPED_BUFFER_FULL] += record->lost;
			self->has_lost_records = true;
		} else if (record->type == PERF_RECORD_THROTTLE) {
			totals[TOTAL_THROTTLES]++;
		} else if (record->type == PERF_RECORD_FORK) {
			take_fork(collector, record);
		} else {
			take_record(self, record);
		}
		free(record);
	}
	array_free(&records);
}

static void retune(struct ring_source *self, uint64_t now)
{
	struct collector *collector = self->source.collector;
	enum { TIME_PER_RENEWAL = 200 };
	struct periods *periods = ring_periods(self->ring);
	periods_retune(periods);
	if (!periods->wants_renewal || now < self->next_renewal)
		return;
	self->renewal_began = clock_now();
	drain(&self->source, now);
	uint64_t effort = clock_read(CLOCK_THREAD_CPUTIME_ID);
	ARRAY(int) pids = {0};
	array_each (process, &collector->processes)
		if (!(*process)->channel)
			array_push(&pids, (*process)->pid);
	ring_follow_afresh(self->ring, pids.items, pids.count);
	array_free(&pids);
	periods->wants_renewal = false;
	self->renewal_ended = clock_now();
	self->next_renewal = clock_now() + (clock_read(CLOCK_THREAD_CPUTIME_ID) - effort) * TIME_PER_RENEWAL;
}

// A fork that was under way as the events were renewed has inherited only those that were then closed.
static bool may_lack_events(const struct ring_source *self, const struct thread *thread)
{
	return self->renewal_ended && !counts_of(self, thread) &&
	       thread->logged.begin < self->renewal_ended + LONGEST_FORK &&
	       thread->logged.begin > self->renewal_began;
}

static void review(struct ring_source *self, uint64_t now)
{
	struct collector *collector = self->source.collector;
	array_each (process, &collector->processes) {
		if ((*process)->channel)
			continue;
		// A lost record may have been an MMAP2.
		if (self->has_lost_records)
			files_map_process(&collector->files, &(*process)->space, (*process)->pid);
		map_each (entry, &(*process)->threads) {
			struct thread *thread = (struct thread *)entry->value;
			deep_stack_review(&thread->deep, now);
			if (may_lack_events(self, thread)) {
				ring_periods(self->ring)->wants_renewal = true;
				files_map_process(&collector->files, &(*process)->space, (*process)->pid);
			}
		}
	}
	self->has_lost_records = false;
	// Stale events pile up only where the ring attaches to single children of an agent's recording.
	if (collector->has_had_agent)
		ring_sweep(self->ring);
}

static void log_ending(struct source *source, bool is_last)
{
	struct ring_source *self = (struct ring_source *)source;
	struct collector *collector = source->collector;
	if (!is_last || collector->options.mode != MODE_EVENT || collector->has_had_agent)
		return;
	drain(source, UINT64_MAX);
	struct ring_totals totals = ring_totals(self->ring);
	// The kernel's count covers the whole run, so it is left out after a pause or a rotation.
	if (!collector->totals[TOTAL_TIME_PAUSED] && collector->info.start == collector->start)
		collector->totals[TOTAL_EVENTS_COUNTED] = totals.counted;
	collector_count_pmu_time(collector, totals.enabled, totals.running);
}

static void thread_ended(struct source *source, struct thread *thread, UNUSED uint64_t time,
                         UNUSED uint64_t cpu_time)
{
	struct map *counts = thread->of_source[source->slot];
	if (counts)
		map_free_with_values(counts);
	free(counts);
}

// Attaches to a program that can have no agent, once that runs.
static void attach(struct ring_source *self, struct expected_process *expected)
{
	struct collector *collector = self->source.collector;
	char path[64];
	struct error error;
	snprintf(path, sizeof path, "/proc/%d/exe", expected->pid);
	enum program_kind kind = program_kind_of(path);
	const struct process *known = collector_find_process(collector, expected->pid);
	expected->needs_ring = !program_needs_ring(kind);
	// One that is known has inherited the events. The pid is the word of the program, which may have fewer
	// rights than sonde has.
	if (expected->needs_ring || (known && !known->channel) || !process_descends_from(expected->pid, getpid()) ||
	    !ring_follow(self->ring, expected->pid, false, &error))
		return;
	collector_adopt_process(collector, expected->pid);
	char *note = must_format("the ring engine sampled %s, from up to 10 ms after its start, since %s",
	                         text_file_name(expected->program), program_describe(kind));
	log_note(collector->log, note);
	free(note);
}

static uint64_t poll_ring(struct source *source, uint64_t now)
{
	struct ring_source *self = (struct ring_source *)source;
	array_each (expected, &source->collector->unsampled.expected)
		if (expected->needs_ring)
			attach(self, expected);
	if (self->last_review != source->collector->last_review)
		review(self, self->last_review = source->collector->last_review);
	if (ring_periods(self->ring))
		retune(self, now);
	return UINT64_MAX;
}

static bool start(struct source *source)
{
	struct ring *ring = ((struct ring_source *)source)->ring = source->collector->setup.ring;
	source->collector->samples_kernel_threads = ring && !ring_group(ring)->codes[0].excludes_kernel;
	return ring != NULL;
}

const struct source_operations perf_ring_source = {
    sizeof(struct ring_source), start, .drain = drain, .poll = poll_ring,
    .on = {.thread_ended = thread_ended, .log_ending = log_ending}};
