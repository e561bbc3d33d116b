// A cycle of waits at one moment is not yet a deadlock: a third thread can unlock a mutex for its owner. So a
// snapshot watches each cycle for a while.
#include <time.h>

#include "sampler/sources/wait_poller/thread_waits.h"

#define WATCHED_FOR (500 * MILLISECOND)
#define PAUSE (20 * MILLISECOND)

// From best to worst.
enum finding { HOLDS, IN_DOUBT, BROKEN };

// A signal makes a thread run and then wait again. So does progress, for a write or for a thread that waits for
// itself, as at a gate that another opens.
static enum finding look_at_thread(struct thread_waits *waits, bool is_alone, uint64_t *slices)
{
	struct schedule schedule = {0};
	struct system_call call;
	const struct wait_cause *cause = &waits->cause;
	if (!task_read_schedule(&waits->files, &(int){0}, &schedule) || task_is_exiting(&waits->files))
		return BROKEN;
	*slices = schedule.slices;
	if (schedule.slices != waits->last.slices && !cause->cannot_give_up &&
	    (is_alone || cause->wait.object == OBJECT_PIPE))
		return BROKEN;
	if (!task_read_blocked(&waits->files, &(int){0}, &call))
		return IN_DOUBT;
	bool is_same = call.sp == cause->call.sp && call.pc == cause->call.pc &&
	               (cause->wait.object == OBJECT_GIL || call.arguments[0] == cause->call.arguments[0]);
	// A signal's handler can block too.
	return is_same || cause->cannot_give_up ? HOLDS : IN_DOUBT;
}

// A file lock can pass on while its waiter sleeps, and a process can get another child.
static bool has_same_other_side(struct thread_waits *waits)
{
	struct wait_cause *cause = &waits->cause;
	struct wait_party before = cause->wait.other, earlier;
	if (cause->is_incomplete)
		causes_follow(waits->poller->causes, waits->thread, cause, &earlier);
	return cause->needs_other && cause->wait.other.pid == before.pid && cause->wait.other.tid == before.tid;
}

// The holders count only if no thread has run while they were read.
static enum finding look_at_cycle(const struct cycle *cycle)
{
	uint64_t before[LONGEST_CYCLE] = {0}, after = 0;
	enum finding worst = HOLDS;
	for (size_t i = 0; i < cycle->length; i++)
		worst = (enum finding)max_u64(worst, look_at_thread(cycle->waits[i], cycle->length == 1, &before[i]));
	for (size_t i = 0; i < cycle->length; i++)
		worst = worst == BROKEN || !has_same_other_side(cycle->waits[i]) ? BROKEN : worst;
	if (worst == BROKEN || !cycle_has_same_holders(cycle))
		return BROKEN;
	for (size_t i = 0; i < cycle->length && worst == HOLDS; i++) {
		worst = look_at_thread(cycle->waits[i], cycle->length == 1, &after);
		worst = worst == HOLDS && after != before[i] ? IN_DOUBT : worst;
	}
	return worst;
}

static void mark(const struct cycle *cycle, enum wait_cycle state)
{
	for (size_t i = 0; i < cycle->length; i++)
		cycle->waits[i]->cause.wait.cycle = state;
}

void deadlocks_watch(struct poller *poller)
{
	ARRAY(struct cycle) cycles = {0};
	struct cycle cycle;
	array_each (process, &poller->source.collector->processes) {
		map_each (entry, &(*process)->threads) {
			struct thread_waits *waits = ((struct thread *)entry->value)->of_source[poller->source.slot];
			if (waits && cycle_find(waits, &cycle)) {
				mark(&cycle, CYCLE_STAYED);
				array_push(&cycles, cycle);
			}
		}
	}
	for (uint64_t start = clock_now(); cycles.count;) {
		uint64_t watched = clock_now() - start;
		for (size_t i = cycles.count; i > 0; i--) {
			enum finding finding = look_at_cycle(&cycles.items[i - 1]);
			bool is_refuted = finding == BROKEN || (finding == IN_DOUBT && watched >= 2 * WATCHED_FOR);
			if (is_refuted)
				mark(&cycles.items[i - 1], CYCLE_NONE);
			if (is_refuted || (finding == HOLDS && watched >= WATCHED_FOR))
				array_remove(&cycles, i - 1);
		}
		if (cycles.count)
			nanosleep(&(struct timespec){0, PAUSE}, NULL);
	}
	array_free(&cycles);
}
