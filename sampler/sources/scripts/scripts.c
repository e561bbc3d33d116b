// Keeps up with interpreters. It tells each agent how to capture their frames, and reads the running threads
// that have no agent once a period: by the time that a sample arrives, a brief burst of work may be over.
#include "base/random.h"
#include "sampler/pipeline/state.h"

// A brief script's names have to be read while it lives.
#define YOUNG_FOR SECOND
#define INTERVAL_WHILE_YOUNG (2 * MILLISECOND)
#define ACTIVE_FOR (100 * MILLISECOND)
#define LATEST_ON_TIME (200 * MICROSECOND)
enum { PART_OF_CPU = 4 };

struct script_poller {
	struct source source;
	uint64_t random, due;
};

static uint64_t read_threads(struct process *process, uint64_t now, bool is_on_time)
{
	uint64_t count = 0;
	map_each (entry, &process->threads) {
		struct thread *thread = (struct thread *)entry->value;
		if (saturating_sub(now, thread->script.sampled_at) < ACTIVE_FOR && ++count)
			scripts_read_running(thread, is_on_time);
	}
	return count;
}

static uint64_t poll_scripts(struct source *source, uint64_t now)
{
	struct script_poller *self = (struct script_poller *)source;
	struct collector *collector = source->collector;
	uint64_t period = collector->options.mode == MODE_EVENT
	                      ? MILLISECOND
	                      : max_u64(options_period(&collector->options), MILLISECOND / 4);
	uint64_t next = UINT64_MAX, count = 0;
	array_each (item, &collector->processes) {
		struct process *process = *item;
		scripts_detect(process);
		if (!process->script.interpreter)
			continue;
		if (saturating_sub(now, process->began) < YOUNG_FOR)
			next = now + INTERVAL_WHILE_YOUNG;
		if (!process->channel && now >= self->due && !collector->pauses.is_paused)
			count += read_threads(process, now, now - self->due < LATEST_ON_TIME);
	}
	// An uneven pace cannot fall into step with periodic work.
	if (count)
		self->due =
		    now + max_u64(period / 2 + random_below(&self->random, period), (clock_now() - now) * PART_OF_CPU);
	return self->due > now ? min_u64(next, self->due) : next;
}

static bool start(struct source *source)
{
	((struct script_poller *)source)->random = clock_now();
	return true;
}

const struct source_operations scripts_source = {sizeof(struct script_poller), start, .poll = poll_scripts};
