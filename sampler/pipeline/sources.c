// The loops over all sources.
#include "sampler/pipeline/state.h"

void sources_start(struct collector *collector, const struct source_operations *const *table, size_t count)
{
	for (size_t slot = 0; slot < count; slot++) {
		const struct source_operations *operations = table[slot];
		struct source *source = must_calloc(1, operations->size);
		*source = (struct source){operations, collector, slot};
		if (!operations->start || operations->start(source))
			array_push(&collector->sources, source);
		else
			free(source);
	}
}

void sources_drain(struct collector *collector)
{
	uint64_t start = clock_now();
	pauses_follow(collector);
	array_each (process, &collector->processes) {
		jit_read(*process);
		samples_retry(*process, 0);
		sources_call(collector, drain_process, *process, false);
	}
	sources_call(collector, drain, start);
	array_each (process, &collector->processes)
		if ((*process)->jit.changes.count)
			jit_apply_until(*process, start);
}

// An interpreter needs its recipe. Only the C API pauses, which the other processes have to learn.
static bool depends_on_collector(const struct process *process)
{
	return process->script.interpreter || process_find_module(process, "libsonde.so");
}

static bool can_wait_for_drain(const struct process *process)
{
	return process->channel && !process->needs_prompt_drains && !depends_on_collector(process);
}

// Waking up is most of the collector's cost. So while agents send nothing but samples, it sleeps ever longer,
// and has them wake it.
static uint64_t time_until_drain(struct collector *collector, uint64_t now)
{
	enum { PART_OF_CALM = 8 };
	const uint64_t longest = 100 * MILLISECOND;
	uint64_t time = min_u64(saturating_sub(now, collector->last_notice) / PART_OF_CALM, longest);
	if (time <= DRAIN_INTERVAL || !collector->processes.count || collector->setup.in_process ||
	    collector->setup.is_watched || collector->options.heap_interval || collector->unsampled.expected.count)
		return DRAIN_INTERVAL;
	array_each (process, &collector->processes)
		if (!can_wait_for_drain(*process))
			return DRAIN_INTERVAL;
	array_each (process, &collector->processes)
		(*process)->channel->collector_sleeps = true;
	return time;
}

// A request that an agent waits for can be put off only once in this time.
#define PROMPT_FOR (5 * SECOND)

bool collector_can_put_off_news(struct collector *collector)
{
	uint64_t now = clock_now();
	if (collector->options.mode != MODE_CPU || collector->options.heap_interval)
		return false;
	array_each (process, &collector->processes)
		if (depends_on_collector(*process))
			collector->last_urgent = now;
	return now - collector->last_urgent > PROMPT_FOR;
}

uint64_t sources_poll(struct collector *collector)
{
	uint64_t due = clock_now() + time_until_drain(collector, clock_now());
	array_each (source, &collector->sources)
		if ((*source)->operations->poll)
			due = min_u64(due, (*source)->operations->poll(*source, clock_now()));
	return due;
}

void sources_finish(struct collector *collector, uint64_t now)
{
	sources_call(collector, finish, now);
	array_each (source, &collector->sources)
		free(*source);
	array_free(&collector->sources);
}
