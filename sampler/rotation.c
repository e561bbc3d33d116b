// Ends one log and begins the next, which has to stand alone.
#include "sampler/collector_state.h"

bool collector_has_all_names(struct collector *collector)
{
	return !names_wait(collector->names, clock_now() + NAMING_SLICE);
}

static void introduce(struct process *process)
{
	struct collector *collector = process->collector;
	process_log(process);
	regions_restart(process);
	array_each (note, &process->notes)
		log_note(collector->log, *note);
	collector->totals[TOTAL_THREADS_TICK_BOUND] +=
	    min_u64(process->threads_moved_to_tick, process->threads.count);
	map_each (entry, &process->threads) {
		const struct thread *thread = (const struct thread *)entry->value;
		if (thread->logged.name)
			log_thread(collector->log, &thread->logged);
		collector->totals[TOTAL_THREADS_TICK_BOUND] += thread->began_on_tick;
		collector->totals[TOTAL_THREADS_UNSAMPLED] += thread->has_begun && !thread->has_clock;
	}
}

int collector_rotate(struct collector *collector, struct output *output)
{
	collector_drain(collector);
	watcher_look_at_all(&collector->watcher);
	array_each (process, &collector->processes) {
		process_count_cpu_time(*process);
		regions_update(*process);
	}
	names_work(collector->names, UINT64_MAX);
	uint64_t now = clock_now(), totals[TOTAL_COUNT];
	watcher_flush(&collector->watcher, now, true);
	collector_totals(collector, totals);
	memcpy(collector->totals_before, collector->totals, sizeof collector->totals);
	collector->info.start = collector->last_flush = now;
	collector->info.start_date = clock_read(CLOCK_REALTIME);
	int failure = log_continue(collector->log, totals, output, &collector->info);
	collector_forget_ids(collector);
	counters_restart(&collector->counters);
	array_each (process, &collector->processes)
		introduce(*process);
	collector->logged_since_flush++;
	return failure;
}
