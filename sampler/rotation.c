// Ends one log and begins the next, which has to stand alone.
#include "sampler/collector.h"
#include "sampler/pipeline/state.h"

static void introduce(struct process *process)
{
	struct collector *collector = process->collector;
	process_log(process);
	regions_restart(process);
	map_each (entry, &process->threads) {
		const struct thread *thread = (const struct thread *)entry->value;
		if (thread->logged.name)
			log_thread(collector->log, &thread->logged);
		collector->totals[TOTAL_THREADS_ON_TICK] += thread->began_on_tick;
		collector->totals[TOTAL_THREADS_UNSAMPLED] += thread->has_begun && !thread->has_clock;
	}
}

int collector_rotate(struct collector *collector, struct output *output)
{
	sources_drain(collector);
	sources_call(collector, on.log_ending, false);
	array_each (process, &collector->processes) {
		process_count_cpu_time(*process);
		regions_update(*process);
	}
	names_work(collector->names, UINT64_MAX);
	uint64_t now = clock_now(), totals[TOTAL_COUNT];
	sources_call(collector, on.before_flush, now, true);
	collector_totals_of_log(collector, totals);
	memcpy(collector->totals_of_earlier_logs, collector->totals, sizeof collector->totals);
	collector->info.start = collector->last_flush = now;
	collector->info.start_date = clock_read(CLOCK_REALTIME);
	int failure = log_continue(collector->log, totals, output, &collector->info);
	stacks_forget_ids(collector);
	array_each (process, &collector->processes)
		introduce(*process);
	sources_call(collector, on.log_began);
	collector->logged_since_flush++;
	return failure;
}
