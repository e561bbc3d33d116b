// Spares the reading of each idle thread's schedstat.
//
// A process's CPU clock is the exact sum of its threads' running time, with that of the threads that have
// ended. So if it has grown by no more than the active threads' time, no idle thread has run.
#include "sampler/sources/wait_poller/thread_waits.h"

enum { FEWEST_THREADS = 16, MOST_TRIES = 2, THREADS_PER_INTERVAL = 1000 };

// One more than the process's CPU time that is in no thread's schedstat, as last read. 0 if that cannot be
// told.
static uint64_t find_other_time(struct poller *poller, struct process *process)
{
	for (int tries = 0; tries < MOST_TRIES && process->cpu_clock; tries++) {
		uint64_t all = clock_read(process->cpu_clock), of_threads = 0;
		map_each (entry, &process->threads) {
			struct thread_waits *waits = ((struct thread *)entry->value)->of_source[poller->source.slot];
			struct schedule schedule = waits ? waits->last : (struct schedule){0};
			if (waits && !waits->is_idle &&
			    !task_read_schedule(&waits->files, &poller->descriptors_left, &schedule))
				return 0;
			of_threads += schedule.running;
		}
		// A running thread's time moves on at each tick.
		if (all && all == clock_read(process->cpu_clock))
			return all - of_threads + 1;
	}
	return 0;
}

void idle_threads_poll(struct poller *poller, struct process *process, uint64_t now)
{
	// A collector in the program would count its own time.
	if (process->threads.count < FEWEST_THREADS || process->is_executing ||
	    process->collector->setup.in_process || !task_has_schedstat())
		return;
	// The kernel goes through all the threads for that clock.
	uint64_t interval =
	    max_u64(LONGEST_INTERVAL, LONGEST_INTERVAL * process->threads.count / THREADS_PER_INTERVAL);
	uint64_t other_time = find_other_time(poller, process);
	bool none_has_run = other_time && other_time == map_get(&poller->other_time, process->id, 0),
	     are_unchanged = true;
	map_each (entry, &process->threads) {
		struct thread_waits *waits = ((struct thread *)entry->value)->of_source[poller->source.slot];
		if (!waits || !waits->is_idle)
			continue;
		uint64_t running = waits->last.running, changed = waits->changed;
		if (!(none_has_run && waits_go_on(waits, clock_now())) && !waits_poll(poller, waits))
			changed = 0;
		are_unchanged &= changed && waits->last.running == running;
		waits->is_idle = waits->is_waiting && waits->changed == changed;
		poller->next_polls.items[waits->index].due = waits->is_idle ? now + interval : 0;
	}
	if (other_time && are_unchanged)
		map_put(&poller->other_time, process->id, 0, other_time);
}
