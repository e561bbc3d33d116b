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

uint64_t sources_poll(struct collector *collector)
{
	uint64_t due = clock_now() + DRAIN_INTERVAL;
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
