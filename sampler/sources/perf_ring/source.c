// Acts on the ring engine's records. A thread that has an agent too is left to that.
#include "base/system/proc.h"
#include "sampler/pipeline/state.h"
#include "sampler/sources/perf_ring/perf_ring.h"

#define LONGEST_FORK (100 * MILLISECOND)
// So many samples of threads that need no events of the ring's are worth a renewal, which ends those.
enum { MOST_NEEDLESS_SAMPLES = 16 };

// What a thread's group has counted on one CPU until its latest sample there.
struct cpu_counts {
	uint64_t id;
	uint64_t counts[MOST_GROUPED_EVENTS];
};

struct ring_thread {
	uint64_t set;      // of the events that are heeded
	struct map counts; // of cpu_counts; empty before its first sample
	bool is_followed;  // although its process has an agent
	bool may_be_in_exec;
};

struct ring_source {
	struct source source;
	struct ring *ring;
	uint64_t renewal_began, renewal_ended, next_renewal; // of all events
	uint64_t last_review, needless_samples;
	struct map ended_with_agent; // when, by tid: their last records may still be on the way
	struct ring_thread of_cpus;
	bool has_lost_records, lacks_events;
};

static struct ring_thread *state_of(const struct ring_source *self, struct thread *thread)
{
	void **state = &thread->of_source[self->source.slot];
	return *state ? *state : (*state = must_new(struct ring_thread));
}

// Says whether the record comes from the newest events that the thread is known to have. Each set of events
// reports a fork or an exec, so the thread's samples are heeded once from the start.
static bool is_heeded(const struct ring_source *self, struct thread *thread, const struct ring_record *record)
{
	struct ring_thread *state = state_of(self, thread);
	uint64_t set = ring_set_of(self->ring, record->source);
	state->set = max_u64(state->set, set);
	return set && set == state->set;
}

static struct process *add_process(struct collector *collector, int pid, const char *name, uint64_t time)
{
	collector_add_process(collector, &(struct process_start){.pid = pid, .name = name, .time = time});
	return collector_find_process(collector, pid);
}

static struct cpu_counts *counts_on_cpu(struct ring_thread *state, const struct ring_record *record)
{
	struct cpu_counts *on_cpu = map_get_pointer(&state->counts, (uint64_t)record->cpu, 0);
	if (!on_cpu)
		map_put_pointer(&state->counts, (uint64_t)record->cpu, 0, on_cpu = must_new(struct cpu_counts));
	if (on_cpu->id != record->source)
		*on_cpu = (struct cpu_counts){record->source};
	return on_cpu;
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
	if (!is_heeded(self, thread, record)) {
		self->needless_samples++;
		return;
	}
	struct periods *periods = ring_periods(self->ring);
	const struct registers *registers = &record->sample.registers;
	struct observation sample = {
	    .time = record->time,
	    .counts = {periods ? periods_weigh(periods, record) : record->sample.period},
	    .registers = *registers,
	    .memory = {{{registers->value[REGISTER_SP], record->sample.stack_size, record->sample.stack}}},
	    .stack_goes_on = record->sample.stack_goes_on,
	    .copy_is_short = !record->sample.stack_goes_on && !record->sample.has_only_pc,
	    .kernel_frames = record->data,
	    .kernel_frame_count = record->sample.kernel_frames,
	    // The first is the PC.
	    .chain = {registers->value[REGISTER_FP], record->data + record->sample.kernel_frames + 1,
	              saturating_sub(record->sample.user_frames, 1)},
	};
	// Until an exec returns, the registers are those of a program that is gone.
	bool *is_in_exec = &state_of(self, thread)->may_be_in_exec,
	     has_no_stack = record->sample.kernel_frames && !record->sample.stack_size;
	*is_in_exec &= has_no_stack;
	if (*is_in_exec || (has_no_stack && !space_find(&process->space, registers->value[REGISTER_PC])))
		sample.registers.known = 0;
	// An event of a CPU counts for all that ran there since its last sample.
	struct ring_thread *counter = ring_follows_cpus(self->ring) ? &self->of_cpus : state_of(self, thread);
	share_counts(counts_on_cpu(counter, record), record, group->count, sample.counts);
	if (record->time < process->began)
		return;
	if (!process->channel)
		process->sampled_until = record->time;
	// A CPU's clock samples a process before the collector knows it.
	if (periods && record->time < process->cpu_counted_from)
		process->collector->totals[TOTAL_CPU_USED] += sample.counts[0];
	if (record->sample.has_only_pc)
		log_note(self->source.collector->log, "the ring engine's precise samples have no callers, since the "
		                                      "kernel copies the stack later; leave out the :p");
	samples_take(thread, &sample);
}

// For one whose beginning was before the recording, or was lost. Gives NULL if it is gone.
static struct process *adopt(const struct ring_source *self, int pid, uint64_t time)
{
	struct collector *collector = self->source.collector;
	if (pid <= 0 || map_get(&collector->unsampled.outside, (uint64_t)pid, 0) ||
	    clock_getcpuclockid(pid, &(clockid_t){0}))
		return NULL;
	collector_adopt_process(collector, pid);
	struct process *process = collector_find_process(collector, pid);
	// No record has told of a change in its code since.
	if (ring_follows_cpus(self->ring))
		process->began = time;
	return process;
}

static void take_fork(struct ring_source *self, const struct ring_record *record)
{
	struct collector *collector = self->source.collector;
	struct process *parent = collector_find_process(collector, record->parent);
	if (!parent && ring_follows_cpus(self->ring))
		parent = adopt(self, record->parent, record->time);
	struct process *process = collector_find_process(collector, record->pid);
	if (!process && parent) {
		process = add_process(collector, record->pid, parent->name, record->time);
		process->parent = parent->pid;
		process->is_kernel_thread = parent->is_kernel_thread;
		space_copy(&process->space, &parent->space);
	}
	if (!process || process->channel)
		return;
	struct thread *thread = map_get_pointer(&process->threads, (uint64_t)record->tid, 0);
	is_heeded(self, thread ? thread : thread_adopt(process, record->tid, record->time, process->name), record);
}

static void take_name(struct ring_source *self, struct process *process, const struct ring_record *record)
{
	struct thread *thread = thread_adopt(process, record->tid, record->time, (const char *)record->data);
	is_heeded(self, thread, record);
	state_of(self, thread)->may_be_in_exec |= record->is_exec;
}

static void take_exit(struct ring_source *self, struct process *process, const struct ring_record *record)
{
	struct thread *thread = map_get_pointer(&process->threads, (uint64_t)record->tid, 0);
	struct periods *periods = ring_periods(self->ring);
	// A CPU's clock gives brief threads their share by itself.
	if (thread && periods && !ring_follows_cpus(self->ring))
		periods_note_exit(periods, record, state_of(self, thread)->counts.count);
	if (thread)
		thread_end(thread, record->time, 0);
	if (!process->threads.count && !process->channel)
		process_end(process, true, record->time, NULL);
}

// A brief process in a container may be gone, while its parent still shows the same files.
static void take_mapping(struct process *process, const struct ring_record *record)
{
	struct mapping mapping = {record->map.start, record->map.start + record->map.size, record->map.offset,
	                          record->map.inode, (const char *)record->data};
	bool asks_parent = process->parent && mapping.inode && !process_has_memory(process->pid);
	files_map(&process->collector->files, &process->space, asks_parent ? process->parent : process->pid,
	          &mapping);
}

// Whether it is about a thread that the agent of its process does not know.
static bool is_behind_agent(struct ring_source *self, const struct process *process,
                            const struct ring_record *record)
{
	struct thread *thread = map_get_pointer(&process->threads, (uint64_t)record->tid, 0);
	bool is_behind = process->of_source[self->source.slot] && record->type != PERF_RECORD_MMAP2 &&
	                 record->tid != process->pid &&
	                 (thread ? !thread->slot : !map_get(&self->ended_with_agent, (uint64_t)record->tid, 0));
	self->needless_samples +=
	    !is_behind && record->type == PERF_RECORD_SAMPLE && !(thread && state_of(self, thread)->is_followed);
	return is_behind;
}

static void take_record(struct ring_source *self, const struct ring_record *record)
{
	struct collector *collector = self->source.collector;
	const char *text = (const char *)record->data;
	struct process *process = collector_find_process(collector, record->pid);
	// One that has no code yet is that of the same exec, as another set of events reported it.
	if (record->type == PERF_RECORD_COMM && record->is_exec && record->pid > 0 &&
	    (!process ||
	     (process->began < record->time && (process->channel || process->space.trees[LAYER_MODULES]))))
		process = add_process(collector, record->pid, text, record->time);
	if (record->type == PERF_RECORD_SAMPLE && !process)
		process = adopt(self, record->pid, record->time);
	if (!process || (process->channel && !is_behind_agent(self, process, record)))
		return;
	switch (record->type) {
	case PERF_RECORD_SAMPLE: take_sample(self, process, record); break;
	case PERF_RECORD_COMM: take_name(self, process, record); break;
	case PERF_RECORD_EXIT: take_exit(self, process, record); break;
	case PERF_RECORD_MMAP2: take_mapping(process, record); break;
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
			take_fork(self, record);
		} else {
			take_record(self, record);
		}
		free(record);
	}
	array_free(&records);
}

static void list_followed(const struct ring_source *self, const struct process *process, ids_t *tids)
{
	map_each (entry, &process->threads) {
		struct thread *thread = (struct thread *)entry->value;
		if (!thread->slot || state_of(self, thread)->is_followed)
			array_push(tids, thread->task);
	}
}

static void retune(struct ring_source *self, uint64_t now)
{
	struct collector *collector = self->source.collector;
	enum { TIME_PER_RENEWAL = 200 };
	struct periods *periods = ring_periods(self->ring);
	// Without agents, the counts of an event are those of all its sets, which a renewal would lose.
	bool has_needless =
	    self->needless_samples >= MOST_NEEDLESS_SAMPLES && (periods || collector->has_had_agent);
	if (periods)
		periods_retune(periods);
	if (!(has_needless || self->lacks_events || (periods && periods->wants_renewal)) ||
	    now < self->next_renewal || ring_follows_cpus(self->ring))
		return;
	self->renewal_began = clock_now();
	drain(&self->source, now);
	uint64_t effort = clock_read(CLOCK_THREAD_CPUTIME_ID);
	ids_t pids = {0}, tids = {0};
	array_each (process, &collector->processes) {
		if (!(*process)->channel)
			array_push(&pids, (*process)->pid);
		else if ((*process)->of_source[self->source.slot])
			list_followed(self, *process, &tids);
	}
	ring_follow_afresh(self->ring, &pids, &tids);
	array_free(&pids);
	array_free(&tids);
	self->needless_samples = 0;
	self->lacks_events = false;
	if (periods)
		periods->wants_renewal = false;
	self->renewal_ended = clock_now();
	self->next_renewal = clock_now() + (clock_read(CLOCK_THREAD_CPUTIME_ID) - effort) * TIME_PER_RENEWAL;
}

// A fork that was under way as the events were renewed has inherited only those that were then closed.
static bool may_lack_events(const struct ring_source *self, struct thread *thread)
{
	return self->renewal_ended && !state_of(self, thread)->counts.count &&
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
				self->lacks_events = true;
				files_map_process(&collector->files, &(*process)->space, (*process)->pid);
			}
		}
	}
	self->has_lost_records = false;
	struct map recent = {0};
	map_each (entry, &self->ended_with_agent)
		if (entry->value + SECOND > now)
			map_put(&recent, entry->key, 0, entry->value);
	map_free(&self->ended_with_agent);
	self->ended_with_agent = recent;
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

static void thread_ended(struct source *source, struct thread *thread, uint64_t time, UNUSED uint64_t cpu_time)
{
	struct ring_thread *state = thread->of_source[source->slot];
	if (thread->slot && thread->process->of_source[source->slot])
		map_put(&((struct ring_source *)source)->ended_with_agent, thread->logged.tid, 0, max_u64(time, 1));
	if (state)
		map_free_with_values(&state->counts);
	free(state);
}

// For a thread of a process with an agent. The process's slot is a flag that says so.
static bool follow_beside_agent(struct ring_source *self, struct thread *thread, struct error *error)
{
	struct ring_thread *state = state_of(self, thread);
	if (!state->is_followed && !thread->process->has_other_pids)
		state->is_followed = ring_follow_thread(self->ring, thread->task, false, error);
	if (state->is_followed)
		thread->process->of_source[self->source.slot] = self;
	return state->is_followed;
}

static void thread_found(struct source *source, struct thread *thread)
{
	if (thread->is_unannounced && !thread->has_begun && thread->process->channel)
		thread->has_begun = thread->has_clock =
		    follow_beside_agent((struct ring_source *)source, thread, &(struct error){0});
}

static void follow(struct source *source, struct follow_request *request)
{
	struct ring_source *self = (struct ring_source *)source;
	if (!request->asker) {
		request->is_granted = ring_follow(self->ring, request->id, false, &request->refusal);
	} else if (request->wish != RING_FOR_THREADS) {
		request->is_granted =
		    ring_follow_thread(self->ring, request->id, request->wish == RING_FROM_EXEC, &request->refusal);
		self->next_renewal = max_u64(self->next_renewal, clock_now() + 2 * RING_ANSWER_HOLDS_FOR);
	} else {
		struct thread *thread = map_get_pointer(&request->asker->threads, (uint64_t)request->id, 0);
		request->is_granted = thread && follow_beside_agent(self, thread, &request->refusal);
	}
}

static void finish(struct source *source, UNUSED uint64_t now)
{
	map_free(&((struct ring_source *)source)->ended_with_agent);
	map_free_with_values(&((struct ring_source *)source)->of_cpus.counts);
}

static uint64_t poll_ring(struct source *source, uint64_t now)
{
	struct ring_source *self = (struct ring_source *)source;
	if (self->last_review != source->collector->last_review)
		review(self, self->last_review = source->collector->last_review);
	retune(self, now);
	return UINT64_MAX;
}

static bool start(struct source *source)
{
	struct ring *ring = ((struct ring_source *)source)->ring = source->collector->setup.ring;
	source->collector->samples_kernel_threads = ring && !ring_group(ring)->codes[0].excludes_kernel;
	source->collector->samples_each_cpu = ring && ring_follows_cpus(ring);
	return ring != NULL;
}

const struct source_operations perf_ring_source = {sizeof(struct ring_source),
                                                   start,
                                                   .drain = drain,
                                                   .poll = poll_ring,
                                                   .finish = finish,
                                                   .on = {.thread_found = thread_found,
                                                          .follow = follow,
                                                          .thread_ended = thread_ended,
                                                          .log_ending = log_ending}};
