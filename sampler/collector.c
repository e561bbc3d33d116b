// The collector's loop: drain the sources, poll them, name frames and flush the log.
#include "sampler/collector.h"

#include <errno.h>
#include <signal.h>

#include "sampler/pipeline/state.h"

extern const struct source_operations runtime_events_source, agent_source, io_workers_source, perf_ring_source,
    wakeups_source, wait_poller_source, awaits_source, counters_source, titles_source, scripts_source,
    gil_source, heap_source, thread_rings_source;

// Each operation is called on them in this order.
static const struct source_operations *const all_sources[] = {
    &runtime_events_source, // notes the quick table's invalidations before the agent's notices are read
    &agent_source,
    &io_workers_source, // reads a worker's time before the perf ring reports its end
    &perf_ring_source,      &thread_rings_source, &wakeups_source, &wait_poller_source, &awaits_source,
    &counters_source,       &titles_source,       &scripts_source, &gil_source,         &heap_source,
};
_Static_assert(COUNT_OF(all_sources) <= MOST_SOURCES, "each source has a slot");

extern const struct runtime_reader python_reader, ruby_reader, php_reader, jvm_reader, mono_reader, go_reader,
    v8_reader, dotnet_reader, mono_jit_reader;

static const struct runtime_reader *const all_runtime_readers[] = {
    &python_reader, &ruby_reader, &php_reader,    &jvm_reader,      &mono_reader,
    &go_reader,     &v8_reader,   &dotnet_reader, &mono_jit_reader, NULL};
_Static_assert(COUNT_OF(all_runtime_readers) <= MOST_RUNTIME_READERS, "each reader has a slot");

// For how long naming may hold up the sources.
#define NAMING_SLICE (2 * MILLISECOND)
#define REVIEW_INTERVAL (200 * MILLISECOND)
// A collector in the program dies with it, and loses what it has not flushed.
#define FLUSH_INTERVAL_IN_PROCESS (100 * MILLISECOND)
#define FLUSH_INTERVAL (500 * MILLISECOND)
#define NAMING_TIMEOUT (300 * MILLISECOND)
#define LONGEST_WAIT_TO_FLUSH (10 * SECOND)
#define BRIEF_RECORDING (200 * MILLISECOND)
#define SNAPSHOT_KEPT_FOR (10 * SECOND)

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
	collector->setup = *setup;
	collector->setup.options = &collector->options;
	collector->runtime_readers = all_runtime_readers;
	collector->flush_due = UINT64_MAX;
	collector->start = collector->pauses.counted_until = collector->last_flush = collector->last_review =
	    clock_now();
	collector->trace_settings = &setup->options->trace;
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
	                        .clock_cost = measure_clock_cost(),
	                        .heap_interval = options->heap_interval};
	_Static_assert((int)LOG_MOST_EVENTS == MOST_GROUPED_EVENTS, "a log holds any group");
	for (size_t i = 0; i < info.event_count; i++)
		info.events[i] = options->events.list[i].plain_name;
	collector->info = info;
	collector->log = log_open(setup->output, setup->dialect, &info);
	collector->names = names_create(collector->log, setup->in_process);
	if (setup->may_be_brief)
		names_put_off_costly_files(collector->names, collector->start + BRIEF_RECORDING);
	sources_start(collector, all_sources, COUNT_OF(all_sources));
	return collector;
}

void collector_note(struct collector *collector, const char *text)
{
	log_note(collector->log, text);
}

static void review(struct collector *collector, uint64_t now)
{
	for (size_t i = collector->processes.count; i > 0; i--) {
		struct process *process = collector->processes.items[i - 1];
		regions_update(process);
		if (process_count_cpu_time(process))
			threads_refresh(process, now);
		else if (kill(process->pid, 0) && errno == ESRCH)
			process_end(process, true, now, NULL);
	}
	processes_drop_snapshots(collector, saturating_sub(now, SNAPSHOT_KEPT_FOR));
	if (!collector->setup.in_process)
		collector_search(collector);
	unsampled_review(collector, now, false);
	files_sweep(&collector->files, now);
	collector->last_review = now;
}

static void flush(struct collector *collector, uint64_t now)
{
	bool forgets_ids = log_is_crowded(collector->log);
	sources_call(collector, on.before_flush, now, forgets_ids);
	if (forgets_ids)
		names_wait(collector->names, now + NAMING_TIMEOUT);
	uint64_t totals[TOTAL_COUNT];
	collector_totals_of_log(collector, totals);
	collector->failure =
	    log_flush(collector->log, collector->setup.in_process ? collector->events_logged_until : now, totals);
	collector->last_flush = now;
	collector->logged_since_flush = 0;
	collector->flush_due = UINT64_MAX;
	sources_call(collector, on.after_flush, now);
	if (!forgets_ids)
		return;
	stacks_forget_ids(collector);
	log_forget(collector->log);
}

static void flush_all(struct collector *collector)
{
	sources_drain(collector);
	names_work(collector->names, UINT64_MAX);
	flush(collector, clock_now());
}

void collector_change_sampling(struct collector *collector, struct sampling sampling, const char *engine)
{
	struct process *process = collector->processes.items[0];
	uint64_t now = clock_now();
	sources_call(collector, drain_process, process, false);
	collector->options.mode = MODE_CPU;
	sources_call(collector, on.sampling_changed, now);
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
	collector->info.period = options_period(&collector->options);
	collector->info.mode = sampling.mode == MODE_WALL ? MODE_WALL : collector->info.mode;
	collector->info.engine = engine;
	log_change_pace(collector->log, &collector->info);
	map_each (entry, &process->threads)
		((struct thread *)entry->value)->has_clock = true;
	sources_call(collector, on.sampling_changed, clock_now());
}

uint64_t collector_step(struct collector *collector)
{
	sources_drain(collector);
	unsampled_attach(collector, clock_now());
	uint64_t due = sources_poll(collector), now = clock_now();
	bool has_more_to_name = names_work(collector->names, now + NAMING_SLICE);
	// Reviews are more frequent at first, so that a brief recording gets some.
	if (now >=
	    collector->last_review + min_u64(REVIEW_INTERVAL, 2 * DRAIN_INTERVAL + (now - collector->start) / 4))
		review(collector, now);
	uint64_t since_flush = now - collector->last_flush;
	bool has_unflushed_data =
	    collector->logged_since_flush || collector->options.mode == MODE_WALL || collector->setup.is_watched;
	uint64_t interval = collector->setup.in_process ? FLUSH_INTERVAL_IN_PROCESS : FLUSH_INTERVAL;
	bool is_due = (has_unflushed_data && since_flush >= interval) || now >= collector->flush_due;
	if (is_due && log_needs_names_first(collector->log))
		is_due = !names_wait(collector->names, now + NAMING_SLICE) || since_flush >= LONGEST_WAIT_TO_FLUSH;
	if (is_due || log_is_crowded(collector->log))
		flush(collector, clock_now());
	return has_more_to_name ? now : due;
}

bool collector_has_all_names(struct collector *collector)
{
	return !names_wait(collector->names, clock_now() + NAMING_SLICE);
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
	    .dropped = totals[TOTAL_DROPPED_BY_LIMIT] + totals[TOTAL_DROPPED_BUFFER_FULL] +
	               totals[TOTAL_DROPPED_UNFINISHED],
	    .unsampled_processes = collector->unsampled.count,
	    .duration = clock_now() - collector->start,
	    .cpu_used = totals[TOTAL_CPU_USED] + totals[TOTAL_CPU_PAUSED],
	};
}

static void wait_for_names(struct collector *collector, uint64_t end, const uint64_t totals[TOTAL_COUNT])
{
	uint64_t start = clock_now();
	bool is_flushed = log_needs_names_first(collector->log);
	if (names_skip_costly_files(collector->names))
		log_note(collector->log,
		         "system libraries have no lines or inlined functions, since the recording took under 0.2 s");
	for (const char *path; (path = names_wait(collector->names, clock_now() + NAMING_TIMEOUT));
	     is_flushed = true) {
		if (!is_flushed)
			log_flush(collector->log, end, totals);
		if (collector->setup.keeps_waiting && !collector->setup.keeps_waiting(path, clock_now() - start)) {
			log_note(collector->log, "reading debug information was cut short, so some names, lines and "
			                         "inlined functions are missing");
			break;
		}
	}
	names_work(collector->names, UINT64_MAX);
	names_free(collector->names);
}

struct collector_result collector_finish(struct collector *collector, uint64_t cpu_of_ended)
{
	sources_call(collector, on.log_ending, true);
	if (collector->setup.in_process)
		flush_all(collector);
	sources_call(collector, drain, UINT64_MAX);
	uint64_t *totals = collector->totals, now = clock_now(), cpu_of_living = 0;
	while (collector->processes.count) {
		struct process *process = collector->processes.items[0];
		if (process->channel)
			process->channel->closed = true;
		process_count_cpu_time(process);
		cpu_of_living += process->cpu_seen;
		sources_call(collector, drain_process, process, false);
		threads_refresh(process, now);
		process_end(process, false, now, NULL);
	}
	// What was missed may belong to any of the logs, so the last one cannot be given all of it.
	if (cpu_of_ended && collector->info.start == collector->start)
		totals[TOTAL_CPU_USED] = max_u64(totals[TOTAL_CPU_USED], cpu_of_ended + cpu_of_living);
	processes_drop_snapshots(collector, UINT64_MAX);
	unsampled_review(collector, now, true);
	sources_call(collector, on.before_flush, now, false);
	struct collector_result result = collector_so_far(collector);
	uint64_t final[TOTAL_COUNT];
	collector_totals_of_log(collector, final);
	wait_for_names(collector, now, final);
	sources_finish(collector, now);
	result.failure = log_close(collector->log, now, final);
	map_free(&collector->processes_by_pid);
	files_free(&collector->files);
	array_free(&collector->processes);
	array_free(&collector->snapshots);
	array_free(&collector->unsampled.expected);
	map_free(&collector->unsampled.outside);
	map_free(&collector->unsampled.notes);
	array_free(&collector->frames);
	scripts_free(&collector->scripts);
	free(collector);
	return result;
}
