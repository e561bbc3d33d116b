// The collector's processes, and its round of draining, naming, watching and flushing.
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>

#include "sampler/collector_state.h"

#define DRAIN_INTERVAL (10 * MILLISECOND)
#define UPKEEP_INTERVAL (200 * MILLISECOND)
#define NAMING_SLICE (2 * MILLISECOND)
// A collector in the program dies with it, and loses what it has not flushed.
#define FLUSH_INTERVAL_IN_PROCESS (100 * MILLISECOND)
#define FLUSH_INTERVAL (500 * MILLISECOND)
#define PATIENCE_FOR_NAMES (300 * MILLISECOND)
#define LONGEST_WAIT_TO_FLUSH (10 * SECOND)
#define TIME_TO_SAY_HELLO (50 * MILLISECOND)
#define SNAPSHOT_KEPT_FOR (10 * SECOND)
// Keeping below a smaller limit on waiting samples would take a wake-up for nearly each.
enum { SMALLEST_HEEDED_LIMIT = 500 };

static uint32_t measure_clock_cost(void)
{
	enum { READINGS = 64 };
	uint64_t first = clock_now(), last = first;
	for (int i = 0; i < READINGS; i++)
		last = clock_now();
	return (uint32_t)((last - first) / READINGS);
}

struct collector *collector_create(const struct collector_setup *setup)
{
	struct collector *collector = must_new(struct collector);
	collector->options = *setup->options;
	collector->options.output = NULL;
	collector->in_process = setup->in_process;
	collector->start = collector->last_flush = collector->last_upkeep = clock_now();
	collector->is_watched = setup->is_watched;
	collector->ring = setup->ring;
	collector->root_pid = setup->pid;
	collector->trace_settings = &setup->options->trace;
	collector->read_runtime_counters = setup->read_runtime_counters;
	const struct options *options = setup->options;
	struct log_info info = {.mode = options->mode,
	                        .period =
	                            options->mode == MODE_EVENT ? options->events.unit : options_period(options),
	                        .max_frames = options->max_frames,
	                        .start = collector->start,
	                        .start_date = clock_read(CLOCK_REALTIME),
	                        .pid = (uint32_t)setup->pid,
	                        .command = setup->command,
	                        .engine = setup->engine,
	                        .options = setup->option_text,
	                        .event_count = options->events.group.count,
	                        .port = setup->port,
	                        .clock_cost = measure_clock_cost()};
	_Static_assert((int)LOG_MOST_EVENTS == MOST_GROUPED_EVENTS, "a log holds any group");
	for (size_t i = 0; i < info.event_count; i++)
		info.events[i] = options->events.list[i].plain_name;
	collector->info = info;
	collector->log = log_open(setup->output, setup->dialect, &info);
	collector->names = names_create(collector->log, setup->in_process);
	collector->keeps_waiting = setup->keeps_waiting;
	watcher_init(&collector->watcher, collector);
	return collector;
}

// Returns false if the process is gone.
static bool count_cpu_time(struct process *process)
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

// `successor` is the program that it has executed, or NULL.
static void end_process(struct collector *collector, size_t index, bool is_gone, uint64_t time,
                        struct process *successor)
{
	struct process *process = collector->processes.items[index];
	if (!successor)
		jit_read(process);
	process_drain(process, is_gone);
	count_cpu_time(process);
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
	array_remove(&collector->processes, index);
	free(process);
}

static bool find_process(const struct collector *collector, int pid, size_t *index)
{
	for (*index = 0; *index < collector->processes.count; ++*index)
		if (collector->processes.items[*index]->pid == pid)
			return true;
	return false;
}

struct process *collector_find_process(const struct collector *collector, int pid)
{
	size_t index;
	return find_process(collector, pid, &index) ? collector->processes.items[index] : NULL;
}

void collector_remove_process(struct process *process, uint64_t time)
{
	size_t index;
	if (find_process(process->collector, process->pid, &index))
		end_process(process->collector, index, true, time, NULL);
}

void collector_end_process(struct collector *collector, int pid)
{
	if (collector->ring)
		intake_drain(collector);
	struct process *process = collector_find_process(collector, pid);
	if (process)
		collector_remove_process(process, clock_now());
}

void collector_note(struct collector *collector, const char *text)
{
	log_note(collector->log, text);
}

void collector_count_pmu_time(struct collector *collector, uint64_t wanted, uint64_t granted)
{
	const struct event_group *group = &collector->options.events.group;
	bool uses_pmu = false;
	for (size_t i = 0; i < group->count; i++)
		uses_pmu |= event_code_uses_pmu(&group->codes[i]);
	// Time on another kind of core is not time without counters.
	if (!uses_pmu || (group->kinds.count == 1 && group->kinds.pmu_type[0]))
		return;
	collector->totals[TOTAL_PMU_WANTED] += wanted;
	collector->totals[TOTAL_PMU_GRANTED] += granted;
}

// Returns the most that any one channel held, or the equivalent of the samples against their limit.
static uint32_t drain_all(struct collector *collector)
{
	uint64_t fullest = 0, before = collector->totals[TOTAL_INTERRUPTS], limit = collector->options.max_samples;
	uint64_t start = clock_now(), doubts = collector->tracing ? quick_table_doubts() : 0;
	array_each (process, &collector->processes) {
		jit_read(*process);
		samples_retry(*process, 0);
		fullest = max_u64(fullest, process_drain(*process, false));
	}
	if (collector->tracing && !collector->tracing->process->is_held_up) {
		quick_table_trust(doubts);
		tracing_drain(collector->tracing, collector->traced_until = start);
	}
	if (collector->ring)
		intake_drain(collector);
	array_each (process, &collector->processes)
		if ((*process)->jit.changes.count)
			jit_apply_until(*process, start);
	uint64_t samples = min_u64(collector->totals[TOTAL_INTERRUPTS] - before, limit);
	return (uint32_t)max_u64(fullest, limit >= SMALLEST_HEEDED_LIMIT ? samples * (RING_SIZE / 4) / limit : 0);
}

static struct space take_snapshot(struct collector *collector, uint64_t fork_token)
{
	struct space space = {0};
	drain_all(collector);
	for (size_t i = collector->snapshots.count; i > 0; i--) {
		if (collector->snapshots.items[i - 1].token == fork_token) {
			space = collector->snapshots.items[i - 1].space;
			array_remove(&collector->snapshots, i - 1);
			break;
		}
	}
	return space;
}

void collector_discard_fork(struct collector *collector, uint64_t fork_token)
{
	struct space space = take_snapshot(collector, fork_token);
	space_clear(&space);
}

void collector_add_process(struct collector *collector, const struct process_start *start)
{
	struct process *process = must_new(struct process);
	*process = (struct process){.collector = collector,
	                            .id = ++collector->last_process_id,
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
	size_t index;
	if (find_process(collector, start->pid, &index)) {
		struct process *before = collector->processes.items[index];
		process_drain(before, true);
		process->cpu_before_exec = before->cpu_before_exec;
		process->cpu_seen = before->cpu_seen;
		process->sampled_by_ring_until = before->sampled_by_ring_until;
		memcpy(process->counted_ticks, before->counted_ticks, sizeof process->counted_ticks);
		before->cpu_clock = 0; // it is its successor's now
		before->sampled_since_seen = 0;
		end_process(collector, index, true, start->time, process);
	}
	if (start->fork_token)
		process->space = take_snapshot(collector, start->fork_token);
	else
		map_put(&collector->last_hello, (uint64_t)start->pid, 0, start->time);
	log_process(collector->log, &(struct log_process){process->id, (uint32_t)start->pid, start->name, ""});
	array_push(&collector->processes, process);
	if (collector->in_process)
		collector->tracing = tracing_create(process);
}

void collector_add_file(struct collector *collector, int descriptor)
{
	files_add(&collector->files, descriptor);
}

void collector_fetch_files_by(struct collector *collector, void (*fetch)(void *context), void *context)
{
	collector->files.fetch = fetch;
	collector->files.fetch_context = context;
}

static void drop_snapshots_before(struct collector *collector, uint64_t time, uint64_t now)
{
	for (size_t i = collector->snapshots.count; i > 0; i--) {
		if (collector->snapshots.items[i - 1].time <= time) {
			if (collector->snapshots.items[i - 1].time + TIME_TO_SAY_HELLO < now)
				log_note(collector->log,
				         "a forked child was not sampled: it was in another network namespace, had no "
				         "free descriptor, or was killed at once; or else fork failed");
			space_clear(&collector->snapshots.items[i - 1].space);
			array_remove(&collector->snapshots, i - 1);
		}
	}
}

static void upkeep(struct collector *collector, uint64_t now)
{
	for (size_t i = collector->processes.count; i > 0; i--) {
		struct process *process = collector->processes.items[i - 1];
		if (count_cpu_time(process))
			threads_refresh(process, now);
		else if (kill(process->pid, 0) && errno == ESRCH)
			end_process(collector, i - 1, true, now, NULL);
	}
	drop_snapshots_before(collector, excess(now, SNAPSHOT_KEPT_FOR), now);
	unsampled_review(collector, now, false);
	if (collector->ring) {
		intake_review(collector, now);
		// Only the programs that come and go beside agents make it worth the look.
		if (collector->has_had_agent)
			ring_sweep(collector->ring);
	}
	files_sweep(&collector->files, now);
	collector->last_upkeep = now;
}

static void flush(struct collector *collector, uint64_t now)
{
	bool is_crowded = log_is_crowded(collector->log);
	watcher_flush(&collector->watcher, now, is_crowded);
	if (is_crowded)
		names_wait(collector->names, now + PATIENCE_FOR_NAMES);
	collector->failure =
	    log_flush(collector->log, collector->tracing ? collector->traced_until : now, collector->totals);
	collector->last_flush = now;
	collector->logged_since_flush = 0;
	if (!is_crowded)
		return;
	array_each (process, &collector->processes)
		map_each (entry, &(*process)->threads)
			((struct thread *)entry->value)->path.count = 0;
	names_forget(collector->names);
	log_forget(collector->log);
}

static bool wants_counters(const struct collector *collector)
{
	return collector->trace_settings->switches & TRACE_COUNTER;
}

// More often at first, so that a brief program has a timeline too.
static bool are_counters_due(const struct collector *collector, uint64_t now)
{
	uint64_t interval = min_u64(max_u64((now - collector->start) / 8, SECOND / 10), SECOND);
	return wants_counters(collector) && collector->processes.count &&
	       now - collector->counters.last_read >= interval;
}

static void flush_all(struct collector *collector)
{
	drain_all(collector);
	names_work(collector->names, UINT64_MAX);
	flush(collector, clock_now());
}

void collector_change_sampling(struct collector *collector, struct sampling sampling, const char *engine)
{
	struct process *process = collector->processes.items[0];
	uint64_t now = clock_now();
	process_drain(process, false);
	map_each (entry, &process->threads)
		if (((struct thread *)entry->value)->watch)
			watcher_remove(&collector->watcher, (struct thread *)entry->value, now, 0);
	flush_all(collector);
	if (collector->options.sample)
		log_note(collector->log,
		         "the program changed its sampling as it ran, so the rates above do not hold throughout");
	else
		log_note(collector->log, "the program turned sampling on as it ran, so the time before is missing");
	collector->options.sample = sampling.is_on;
	collector->options.mode = sampling.is_on ? sampling.mode : MODE_CPU;
	collector->options.frequency = sampling.frequency;
	if (!sampling.is_on)
		return;
	collector->info.period = collector->watcher.period = options_period(&collector->options);
	collector->info.mode = sampling.mode == MODE_WALL ? MODE_WALL : collector->info.mode;
	collector->info.engine = engine;
	log_change_pace(collector->log, &collector->info);
	map_each (entry, &process->threads) {
		struct thread *thread = (struct thread *)entry->value;
		thread->has_clock = true;
		if (sampling.mode != MODE_WALL)
			continue;
		watcher_add(&collector->watcher, thread);
		watcher_note_begin(thread, clock_now(), 0);
	}
}

uint64_t collector_step(struct collector *collector)
{
	uint32_t fullest = drain_all(collector);
	unsampled_follow(collector);
	uint64_t now = clock_now();
	// Come back soon enough that the next batch fills about a sixteenth of the ring.
	uint64_t pause = min_u64(DRAIN_INTERVAL, (now - collector->last_drain) * (RING_SIZE / 16) / (fullest + 1));
	uint64_t due = now + (fullest < RING_SIZE / 256 ? DRAIN_INTERVAL : pause);
	collector->last_drain = now;
	if (collector->options.mode == MODE_WALL)
		due = min_u64(due, watcher_step(&collector->watcher, now));
	bool has_more_to_name = names_work(collector->names, now + NAMING_SLICE);
	if (now >= collector->last_upkeep + UPKEEP_INTERVAL)
		upkeep(collector, now);
	uint64_t since_flush = now - collector->last_flush;
	bool has_news =
	    collector->logged_since_flush || collector->options.mode == MODE_WALL || collector->is_watched;
	uint64_t interval = collector->in_process ? FLUSH_INTERVAL_IN_PROCESS : FLUSH_INTERVAL;
	// Definitions are dated at the last flush, so that must not be long ago.
	bool is_due = (has_news && since_flush >= interval) || (collector->tracing && since_flush >= SECOND) ||
	              are_counters_due(collector, now);
	if (is_due && log_needs_names_first(collector->log))
		is_due = !names_wait(collector->names, now + NAMING_SLICE) || since_flush >= LONGEST_WAIT_TO_FLUSH;
	if (is_due || log_is_crowded(collector->log))
		flush(collector, clock_now());
	if (is_due && are_counters_due(collector, now))
		counters_read(collector);
	return has_more_to_name ? now : due;
}

int collector_failure(const struct collector *collector)
{
	return collector->failure;
}

struct collector_result collector_so_far(const struct collector *collector)
{
	const uint64_t *totals = collector->totals;
	return (struct collector_result){
	    .failure = collector->failure,
	    .samples = collector->samples,
	    .dropped =
	        totals[TOTAL_DROPPED_BY_LIMIT] + totals[TOTAL_DROPPED_RING_FULL] + totals[TOTAL_DROPPED_UNFINISHED],
	    .unsampled_processes = collector->unsampled_processes,
	    .duration = clock_now() - collector->start,
	};
}

static void wait_for_names(struct collector *collector, uint64_t end)
{
	uint64_t start = clock_now();
	bool is_flushed = log_needs_names_first(collector->log);
	for (const char *path; (path = names_wait(collector->names, clock_now() + PATIENCE_FOR_NAMES));
	     is_flushed = true) {
		if (!is_flushed)
			log_flush(collector->log, end, collector->totals);
		if (collector->keeps_waiting && !collector->keeps_waiting(path, clock_now() - start)) {
			log_note(collector->log, "reading debug information was cut short, so some names, lines and "
			                         "inlined functions are missing");
			break;
		}
	}
	names_work(collector->names, UINT64_MAX);
	names_free(collector->names);
}

static void finish_tracing(struct collector *collector)
{
	queue_close();
	flush_all(collector);
	if (wants_counters(collector))
		counters_read(collector);
	tracing_drain(collector->tracing, UINT64_MAX);
	tracing_free(collector->tracing);
	collector->tracing = NULL;
}

struct collector_result collector_finish(struct collector *collector, uint64_t cpu_of_ended)
{
	if (collector->tracing)
		finish_tracing(collector);
	uint64_t *totals = collector->totals, now = clock_now(), cpu_of_living = 0;
	if (collector->ring)
		intake_finish(collector);
	while (collector->processes.count) {
		struct process *process = collector->processes.items[0];
		if (process->channel)
			process->channel->closed = true;
		count_cpu_time(process);
		cpu_of_living += process->cpu_seen;
		process_drain(process, false);
		threads_refresh(process, now);
		end_process(collector, 0, false, now, NULL);
	}
	if (cpu_of_ended)
		totals[TOTAL_CPU_USED] = max_u64(totals[TOTAL_CPU_USED], cpu_of_ended + cpu_of_living);
	drop_snapshots_before(collector, UINT64_MAX, now);
	unsampled_review(collector, now, true);
	watcher_flush(&collector->watcher, now, false);
	struct collector_result result = collector_so_far(collector);
	wait_for_names(collector, now);
	result.failure = log_close(collector->log, now, totals);
	watcher_free(&collector->watcher);
	counters_free(&collector->counters);
	files_free(&collector->files);
	array_free(&collector->processes);
	array_free(&collector->snapshots);
	array_free(&collector->expected);
	array_free(&collector->frames);
	array_free(&collector->notice);
	free(collector);
	return result;
}
