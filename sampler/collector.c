// The collector's round of draining, naming, watching and flushing.
#include <errno.h>
#include <signal.h>

#include "sampler/collector_state.h"

#define DRAIN_INTERVAL (10 * MILLISECOND)
#define UPKEEP_INTERVAL (200 * MILLISECOND)
// A collector in the program dies with it, and loses what it has not flushed.
#define FLUSH_INTERVAL_IN_PROCESS (100 * MILLISECOND)
#define FLUSH_INTERVAL (500 * MILLISECOND)
#define PATIENCE_FOR_NAMES (300 * MILLISECOND)
#define LONGEST_WAIT_TO_FLUSH (10 * SECOND)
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
	collector->starts_late = setup->starts_late;
	collector->start = collector->pauses.counted_until = collector->last_flush = collector->last_upkeep =
	    clock_now();
	collector->start_since_boot = excess(clock_read(CLOCK_BOOTTIME), 20 * MILLISECOND);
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

uint32_t collector_drain(struct collector *collector)
{
	uint64_t fullest = 0, before = collector->totals[TOTAL_INTERRUPTS], limit = collector->options.max_samples;
	uint64_t start = clock_now(), invalidations = collector->tracing ? quick_table_invalidations() : 0;
	pauses_follow(collector);
	array_each (process, &collector->processes) {
		jit_read(*process);
		samples_retry(*process, 0);
		fullest = max_u64(fullest, process_drain(*process, false));
		io_workers_poll(*process);
	}
	if (collector->tracing && !collector->tracing->process->is_held_up) {
		quick_table_revalidate(invalidations);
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

void collector_add_file(struct collector *collector, int descriptor)
{
	files_add(&collector->files, descriptor);
}

void collector_fetch_files_by(struct collector *collector, void (*fetch)(void *context), void *context)
{
	collector->files.fetch = fetch;
	collector->files.fetch_context = context;
}

static void upkeep(struct collector *collector, uint64_t now)
{
	for (size_t i = collector->processes.count; i > 0; i--) {
		struct process *process = collector->processes.items[i - 1];
		regions_update(process);
		if (process_count_cpu_time(process))
			threads_refresh(process, now);
		else if (kill(process->pid, 0) && errno == ESRCH)
			process_end(process, true, now, NULL);
	}
	processes_drop_snapshots(collector, excess(now, SNAPSHOT_KEPT_FOR), now);
	if (collector->has_had_agent && !collector->in_process)
		descendants_search(collector, now);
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

void collector_totals(const struct collector *collector, uint64_t totals[TOTAL_COUNT])
{
	for (int i = 0; i < TOTAL_COUNT; i++)
		totals[i] = excess(collector->totals[i], collector->totals_before[i]);
	totals[TOTAL_CPU_USED] = excess(totals[TOTAL_CPU_USED], totals[TOTAL_CPU_PAUSED]);
}

void collector_forget_ids(struct collector *collector)
{
	array_each (process, &collector->processes)
		map_each (entry, &(*process)->threads)
			((struct thread *)entry->value)->path.count = 0;
	names_forget(collector->names);
}

static void flush(struct collector *collector, uint64_t now)
{
	bool is_crowded = log_is_crowded(collector->log);
	watcher_flush(&collector->watcher, now, is_crowded);
	if (is_crowded)
		names_wait(collector->names, now + PATIENCE_FOR_NAMES);
	uint64_t totals[TOTAL_COUNT];
	collector_totals(collector, totals);
	collector->failure = log_flush(collector->log, collector->tracing ? collector->traced_until : now, totals);
	collector->last_flush = now;
	collector->logged_since_flush = 0;
	counters_log_reported(collector);
	if (!is_crowded)
		return;
	collector_forget_ids(collector);
	log_forget(collector->log);
}

static bool wants_counters(const struct collector *collector)
{
	return collector->trace_settings->switches & TRACE_COUNTER;
}

static bool are_counters_due(const struct collector *collector, uint64_t now)
{
	return wants_counters(collector) && collector->processes.count &&
	       now - collector->counters.last_read >= counter_interval(now - collector->start);
}

static void flush_all(struct collector *collector)
{
	collector_drain(collector);
	names_work(collector->names, UINT64_MAX);
	flush(collector, clock_now());
}

void collector_change_sampling(struct collector *collector, struct sampling sampling, const char *engine)
{
	struct process *process = collector->processes.items[0];
	uint64_t now = clock_now();
	process_drain(process, false);
	collector->options.mode = MODE_CPU;
	threads_follow_watching(process, now);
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
	map_each (entry, &process->threads)
		((struct thread *)entry->value)->has_clock = true;
	threads_follow_watching(process, clock_now());
}

uint64_t collector_step(struct collector *collector)
{
	uint32_t fullest = collector_drain(collector);
	unsampled_follow(collector);
	if (collector->ring)
		intake_retune(collector);
	uint64_t now = clock_now();
	// Come back soon enough that the next batch fills about a sixteenth of the ring.
	uint64_t pause = min_u64(DRAIN_INTERVAL, (now - collector->last_drain) * (RING_SIZE / 16) / (fullest + 1));
	uint64_t due = now + (fullest < RING_SIZE / 256 ? DRAIN_INTERVAL : pause);
	collector->last_drain = now;
	if (collector->options.mode == MODE_WALL)
		due = min_u64(due, collector->pauses.is_paused ? now + collector->watcher.period
		                                               : watcher_step(&collector->watcher, now));
	bool has_more_to_name = names_work(collector->names, now + NAMING_SLICE);
	// A brief recording needs its share of upkeep too.
	if (now >=
	    collector->last_upkeep + min_u64(UPKEEP_INTERVAL, 2 * DRAIN_INTERVAL + (now - collector->start) / 4))
		upkeep(collector, now);
	uint64_t since_flush = now - collector->last_flush;
	bool has_news =
	    collector->logged_since_flush || collector->options.mode == MODE_WALL || collector->is_watched;
	uint64_t interval = collector->in_process ? FLUSH_INTERVAL_IN_PROCESS : FLUSH_INTERVAL;
	// Definitions are dated at the last flush, so that must not be long ago.
	bool is_due = (has_news && since_flush >= interval) || (collector->tracing && since_flush >= SECOND) ||
	              are_counters_due(collector, now) ||
	              (collector->counters.reported.count && since_flush >= FLUSH_INTERVAL_IN_PROCESS);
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

static void wait_for_names(struct collector *collector, uint64_t end, const uint64_t totals[TOTAL_COUNT])
{
	uint64_t start = clock_now();
	bool is_flushed = log_needs_names_first(collector->log);
	for (const char *path; (path = names_wait(collector->names, clock_now() + PATIENCE_FOR_NAMES));
	     is_flushed = true) {
		if (!is_flushed)
			log_flush(collector->log, end, totals);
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
		process_count_cpu_time(process);
		cpu_of_living += process->cpu_seen;
		process_drain(process, false);
		threads_refresh(process, now);
		process_end(process, false, now, NULL);
	}
	if (cpu_of_ended)
		totals[TOTAL_CPU_USED] = max_u64(totals[TOTAL_CPU_USED], cpu_of_ended + cpu_of_living);
	processes_drop_snapshots(collector, UINT64_MAX, now);
	unsampled_review(collector, now, true);
	watcher_flush(&collector->watcher, now, false);
	struct collector_result result = collector_so_far(collector);
	uint64_t final[TOTAL_COUNT];
	collector_totals(collector, final);
	wait_for_names(collector, now, final);
	if (collector->counters.reported.count)
		log_flush(collector->log, now, final);
	counters_log_reported(collector);
	result.failure = log_close(collector->log, now, final);
	watcher_free(&collector->watcher);
	counters_free(&collector->counters);
	files_free(&collector->files);
	array_free(&collector->processes);
	array_free(&collector->snapshots);
	array_free(&collector->expected);
	map_free(&collector->descendants);
	array_free(&collector->frames);
	array_free(&collector->notice);
	free(collector);
	return result;
}
