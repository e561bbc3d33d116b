// Spares the reading of each idle thread's schedstat, and notices soon when one of them wakes.
//
// A process's CPU clock is the exact sum of its threads' running time, with that of the threads that have
// ended. So if it has grown by no more than the active threads' time, no idle thread has run.
#include "base/random.h"
#include "sampler/sources/wait_poller/thread_waits.h"

enum { FEWEST_THREADS = 16, MOST_TRIES = 2, THREADS_PER_INTERVAL = 1000 };
// Checking for wake-ups and searching for the threads take at most these parts of a CPU for each process, but
// can save up for a while.
enum { PERIODS_PER_WATCH = 10, PART_FOR_CHECKS = 300, PART_FOR_SEARCHES = 50 };
// Where no thread has woken for a time A, there are this many checks in a further A.
enum { CHECKS_WHILE_QUIET = 64 };
#define LONGEST_SAVING (2 * SECOND)

struct idle_threads {
	uint64_t other_time; // see find_other_time; as it is while no idle thread has run
	uint64_t quiet_at;   // none that the last watch did not make due had run by then
	uint64_t woken_at;   // when one last had
	uint64_t watch_due, slack, paid_until;
};

// NULL if the process's clock is of no use. A collector in the program would count its own time.
static struct idle_threads *idle_threads_of(struct poller *poller, const struct process *process)
{
	if (process->threads.count < FEWEST_THREADS || process->is_executing ||
	    process->collector->setup.in_process || !task_has_schedstat())
		return NULL;
	struct idle_threads *idle = map_get_pointer(&poller->idle_threads, process->id, 0);
	if (!idle) {
		map_put_pointer(&poller->idle_threads, process->id, 0, idle = must_new(struct idle_threads));
		idle->woken_at = clock_now();
	}
	return idle;
}

void idle_threads_forget(struct poller *poller, const struct process *process)
{
	free(map_get_pointer(&poller->idle_threads, process->id, 0));
	map_remove(&poller->idle_threads, process->id, 0);
}

// Whether it waits, and its polls are at least that far apart.
static bool is_left_alone(const struct next_poll *poll, uint64_t interval)
{
	return poll->due && poll->wait_interval >= interval;
}

// One more than the process's CPU time that is in no thread's schedstat. Threads that are left alone count as
// they were last read. 0 if that cannot be told.
static uint64_t find_other_time(struct poller *poller, const struct process *process, uint64_t interval,
                                uint64_t expected)
{
	for (int tries = 0; tries < MOST_TRIES && process->cpu_clock; tries++) {
		uint64_t all = clock_read(process->cpu_clock), of_threads = 0;
		array_each (poll, &poller->next_polls) {
			struct schedule schedule = {poll->running};
			if (poll->process != process)
				continue;
			if (!is_left_alone(poll, interval) &&
			    !task_read_schedule(&poll->waits->files, &poller->descriptors_left, &schedule))
				return 0;
			of_threads += schedule.running;
		}
		// A running thread's time moves on at each tick. That does not give the expected figure by chance.
		if (all && (all - of_threads + 1 == expected || all == clock_read(process->cpu_clock)))
			return all - of_threads + 1;
	}
	return 0;
}

void idle_threads_poll(struct poller *poller, struct process *process, uint64_t now)
{
	struct idle_threads *idle = idle_threads_of(poller, process);
	if (!idle)
		return;
	// The kernel goes through all the threads for that clock.
	uint64_t interval =
	    max_u64(LONGEST_INTERVAL, LONGEST_INTERVAL * process->threads.count / THREADS_PER_INTERVAL);
	uint64_t other_time = find_other_time(poller, process, LONGEST_INTERVAL, idle->other_time);
	bool none_has_run = other_time && other_time == idle->other_time, are_unchanged = true;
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
		idle->other_time = other_time;
	if (!are_unchanged)
		idle->woken_at = now;
}

// Makes the thread due if it has run since its last poll, and gives for how long.
static uint64_t take_if_woken(struct poller *poller, struct next_poll *poll, uint64_t quiet_at)
{
	struct schedule schedule = {0};
	if (task_read_schedule(&poll->waits->files, &poller->descriptors_left, &schedule) &&
	    schedule.running == poll->running)
		return 0;
	waits_extend(poll->waits, quiet_at);
	poll->waits->is_idle = false;
	poll->due = 0;
	return max_u64(saturating_sub(schedule.running, poll->running), 1);
}

// Goes on until it has found who has used that time. Those that ran lately are likeliest, so they come first.
static bool find_woken(struct poller *poller, const struct process *process, uint64_t interval, uint64_t time,
                       uint64_t quiet_at)
{
	uint64_t found = 0;
	for (int is_idle = 0; is_idle < 2; is_idle++)
		array_each (poll, &poller->next_polls)
			if (found < time && poll->process == process && is_left_alone(poll, interval) &&
			    is_left_alone(poll, 8 * interval) == is_idle)
				found += take_if_woken(poller, poll, quiet_at);
	return found;
}

uint64_t idle_threads_quiet_until(const struct poller *poller, const struct thread_waits *waits)
{
	const struct next_poll *poll = &poller->next_polls.items[waits->index];
	const struct idle_threads *idle = map_get_pointer(&poller->idle_threads, poll->process->id, 0);
	return idle && is_left_alone(poll, PERIODS_PER_WATCH * poller->period) ? idle->quiet_at : 0;
}

uint64_t idle_threads_watch(struct poller *poller, struct process *process, uint64_t now)
{
	uint64_t interval = PERIODS_PER_WATCH * poller->period;
	struct idle_threads *idle = interval < LONGEST_INTERVAL ? idle_threads_of(poller, process) : NULL;
	if (!idle)
		return UINT64_MAX;
	// One that is nearly due comes along, to save a wake-up.
	if (now + idle->slack < idle->watch_due)
		return idle->watch_due;
	uint64_t began = clock_read(CLOCK_THREAD_CPUTIME_ID),
	         other_time = find_other_time(poller, process, interval, idle->other_time);
	uint64_t checked = clock_read(CLOCK_THREAD_CPUTIME_ID), search = 0;
	bool is_quiet = other_time == idle->other_time;
	if (other_time && !is_quiet) {
		is_quiet = !find_woken(poller, process, interval, other_time - idle->other_time, idle->quiet_at);
		idle->woken_at = is_quiet ? idle->woken_at : now;
		search = clock_read(CLOCK_THREAD_CPUTIME_ID) - checked;
	}
	idle->other_time = other_time && is_quiet ? other_time : idle->other_time;
	idle->quiet_at = other_time ? now : idle->quiet_at;
	idle->paid_until = max_u64(idle->paid_until, saturating_sub(now, LONGEST_SAVING)) +
	                   (checked - began) * PART_FOR_CHECKS + search * PART_FOR_SEARCHES;
	uint64_t relaxed = min_u64(saturating_sub(now, idle->woken_at) / CHECKS_WHILE_QUIET, LONGEST_INTERVAL);
	uint64_t pause = max_u64(max_u64(interval, relaxed), saturating_sub(idle->paid_until, now));
	idle->slack = pause / 4;
	// An uneven pace cannot fall into step with periodic work.
	return idle->watch_due = now + pause * 3 / 4 + random_below(&poller->random, pause / 2);
}
