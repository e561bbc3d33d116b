// Keeps one state of pause for all the processes of a recording.
//
// A process that pauses or resumes changes its own clock, which its handler heeds at once. The collector passes
// that on to the others, and leaves out the samples that no such clock has vetted.
#include "sampler/pipeline/state.h"

static void count_time(struct pauses *pauses, struct collector *collector, uint64_t until)
{
	collector->totals[TOTAL_TIME_PAUSED] +=
	    pauses->is_paused ? saturating_sub(until, pauses->counted_until) : 0;
	pauses->counted_until = max_u64(pauses->counted_until, until);
}

// `asker` has done its own part already.
static void change(struct collector *collector, bool is_paused, uint64_t time, const struct process *asker)
{
	struct pauses *pauses = &collector->pauses;
	uint64_t now = clock_now();
	array_each (process, &collector->processes)
		if (*process != asker && (*process)->channel)
			pause_clock_set(&(*process)->channel->pause_clock, is_paused, now);
	if (pauses->is_paused == is_paused)
		return;
	pauses->is_paused = is_paused;
	pauses->changes[pauses->change_count++ % COUNT_OF(pauses->changes)] = time;
	sources_call(collector, on.sampling_changed, time);
}

void pauses_follow(struct collector *collector)
{
	struct pauses *pauses = &collector->pauses;
	struct process *asker = NULL;
	uint64_t now = clock_now(), paused_meanwhile = 0;
	array_each (each, &collector->processes) {
		struct process *process = *each;
		if (!process->channel)
			continue;
		uint64_t asked_at = process->channel->pause_asked_at,
		         paused = now - pause_clock_read(&process->channel->pause_clock, now);
		if (asked_at != process->pause_asked_at && (!asker || asked_at > asker->pause_asked_at)) {
			asker = process;
			paused_meanwhile = saturating_sub(paused, process->time_paused);
		}
		process->pause_asked_at = asked_at;
		process->time_paused = paused;
	}
	if (!asker) {
		count_time(pauses, collector, now);
		return;
	}
	// It may have paused and resumed any number of times.
	collector->totals[TOTAL_TIME_PAUSED] +=
	    min_u64(paused_meanwhile, saturating_sub(now, pauses->counted_until));
	pauses->counted_until = now;
	change(collector, pause_clock_is_paused(&asker->channel->pause_clock), min_u64(asker->pause_asked_at, now),
	       asker);
}

void collector_set_paused(struct collector *collector, bool is_paused)
{
	pauses_follow(collector);
	change(collector, is_paused, collector->last_process_id ? clock_now() : 0, NULL);
}

void pauses_welcome(struct process *process)
{
	if (!process->channel)
		return;
	process->welcomed = clock_now();
	if (!process->channel->pause_asked_at)
		pause_clock_set(&process->channel->pause_clock, process->collector->pauses.is_paused,
		                process->welcomed);
	process->channel->is_welcome = true;
}

bool pauses_cover(const struct process *process, const struct observation *sample)
{
	const struct pauses *pauses = &process->collector->pauses;
	uint64_t time = sample->time;
	if (process->channel && !sample->ignores_pauses && time >= process->welcomed)
		return false;
	bool was_paused = pauses->is_paused;
	for (size_t back = 1; back <= min_u64(pauses->change_count, COUNT_OF(pauses->changes)) &&
	                      pauses->changes[(pauses->change_count - back) % COUNT_OF(pauses->changes)] > time;
	     back++)
		was_paused = !was_paused;
	return was_paused;
}
