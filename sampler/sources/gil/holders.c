// Counts for how long each thread holds an interpreter's GIL, by polling who has it. Threads of one name share
// a counter.
#include "base/random.h"
#include "sampler/pipeline/state.h"

#define REPORT_INTERVAL (200 * MILLISECOND)
// After a poll that is later than this, who held it meanwhile would be a guess.
#define LONGEST_DELAY (100 * MILLISECOND)
enum { MOST_NAMES = 256 };

struct gil_poller {
	struct source source;
	struct map totals; // in ns, by a process's pid and a thread's name
	uint64_t random, last_poll, last_report, due;
};

static void report(struct gil_poller *self, struct thread *thread)
{
	uint64_t *held = thread->of_source[self->source.slot];
	if (!held || !*held)
		return;
	int pid = thread->process->pid;
	const char *name = thread->logged.name ? thread->logged.name : "";
	struct text_key key = map_key_of_text(name, (uint64_t)pid);
	if (self->totals.count >= MOST_NAMES && !map_get(&self->totals, key.key, key.subkey)) {
		name = "other threads";
		key = map_key_of_text(name, (uint64_t)(pid = 0));
	}
	uint64_t total = map_get(&self->totals, key.key, key.subkey) + *held;
	map_put(&self->totals, key.key, key.subkey, total);
	*held = 0;
	double seconds = (double)total / SECOND;
	struct counter_reading reading = {"Seconds holding the GIL", name, .traits = VARIANCE_MONOTONIC,
	                                  .section = SECTION_OF_USER, .type = COUNTER_DOUBLE};
	memcpy(&reading.bits, &seconds, sizeof seconds);
	sources_call(self->source.collector, on.take_counter, pid, &reading);
}

// Returns whether the process has an interpreter with a GIL.
static bool poll_process(struct gil_poller *self, struct process *process, uint64_t elapsed)
{
	const struct runtime_reader *const *readers = process->collector->runtime_readers;
	for (size_t i = 0; readers[i]; i++) {
		if (!readers[i]->find_gil_holder || !process->of_runtime[i])
			continue;
		struct thread *holder = readers[i]->find_gil_holder(process->of_runtime[i], process);
		if (holder && !holder->of_source[self->source.slot])
			holder->of_source[self->source.slot] = must_new(uint64_t);
		if (holder)
			*(uint64_t *)holder->of_source[self->source.slot] += elapsed;
		return true;
	}
	return false;
}

static uint64_t poll_holders(struct source *source, uint64_t now)
{
	struct gil_poller *self = (struct gil_poller *)source;
	struct collector *collector = source->collector;
	if (!(collector->trace_settings->switches & TRACE_COUNTER))
		return UINT64_MAX;
	if (now < self->due)
		return self->due;
	uint64_t elapsed = self->due && now - self->due < LONGEST_DELAY ? now - self->last_poll : 0;
	bool has_gil = false, reports = now - self->last_report >= REPORT_INTERVAL;
	array_each (process, &collector->processes) {
		has_gil |= poll_process(self, *process, elapsed);
		if (reports)
			map_each (entry, &(*process)->threads)
				report(self, (struct thread *)entry->value);
	}
	self->last_poll = now;
	self->last_report = reports ? now : self->last_report;
	// An uneven pace cannot fall into step with periodic work.
	self->due = has_gil ? now + MILLISECOND + random_below(&self->random, 2 * MILLISECOND) : 0;
	return has_gil ? self->due : UINT64_MAX;
}

static void thread_ended(struct source *source, struct thread *thread, UNUSED uint64_t time,
                         UNUSED uint64_t cpu_time)
{
	report((struct gil_poller *)source, thread);
	free(thread->of_source[source->slot]);
}

static bool start(struct source *source)
{
	((struct gil_poller *)source)->random = clock_now();
	return true;
}

static void finish(struct source *source, UNUSED uint64_t now)
{
	map_free(&((struct gil_poller *)source)->totals);
}

const struct source_operations gil_source = {sizeof(struct gil_poller), start, .poll = poll_holders,
                                             .finish = finish, .on = {.thread_ended = thread_ended}};
