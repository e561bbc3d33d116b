// Samples and notices from the agents in the programs.
#include <errno.h>

#include "sampler/sources/agent/messages.h"

// Keeping below a smaller limit on waiting samples would take a wake-up for nearly each.
enum { SMALLEST_HEEDED_LIMIT = 500 };

struct agents {
	struct source source;
	bytes_t notice;
	uint64_t last_poll, interrupts_at_poll;
	uint64_t fullest; // the most bytes that a channel has held since then
};

static void add_to_total(struct process *process, enum log_total total, uint64_t now, uint64_t *seen)
{
	process->collector->totals[total] += now - *seen;
	*seen = now;
}

static void explain_tick(const struct process *process)
{
	struct log *log = process->collector->log;
	int failure = process->channel->perf_failure;
	if (process->channel->has_spared_threads)
		log_note(log,
		         "threads were moved to the tick while they switched so often that perf_event's clock would "
		         "have slowed them; SONDE_CLOCK=perf-sigio keeps the full rate");
	if (failure == ENOMEM)
		log_note(log, "threads were left to the tick for lack of locked memory; raise ulimit -l");
	else if (failure == EMFILE)
		log_note(log, "threads were left to the tick for lack of a free descriptor; raise ulimit -n");
	else if (failure)
		log_note(log, "threads were left to the tick, since perf_event was refused to their process after it "
		              "dropped privileges or entered a sandbox");
}

static void process_began(struct source *source, struct process *process,
                          UNUSED const struct process *before_exec)
{
	if (!process->channel)
		return;
	struct channel_reader *reader = process->of_source[source->slot] = must_new(struct channel_reader);
	*reader = (struct channel_reader){process, &((struct agents *)source)->notice};
}

static void process_ended(struct source *source, struct process *process)
{
	struct channel_reader *reader = process->of_source[source->slot];
	if (!reader)
		return;
	array_each (note, &reader->notes)
		free(*note);
	array_free(&reader->notes);
	free(reader);
}

static void drain_process(struct source *source, struct process *process, bool is_gone)
{
	_Static_assert(sizeof(struct notice_message) < CHANNEL_CELL, "the fixed part of a notice fits in one cell");
	struct agents *agents = (struct agents *)source;
	struct channel_reader *reader = process->of_source[source->slot];
	struct channel *channel = process->channel;
	if (!reader)
		return;
	if (channel->collector_sleeps)
		channel->collector_sleeps = false;
	channel->drained_at = reader->drained_at = clock_now();
	struct drained drained = channel_drain(channel, is_gone, take_message, reader);
	if (!drained.is_held_up)
		sources_call(process->collector, on.channel_read_until, process, reader->drained_at);
	agents->fullest = max_u64(agents->fullest, drained.bytes);
	process->has_unread_notices = drained.is_held_up;
	process->collector->totals[TOTAL_DROPPED_UNFINISHED] += drained.unfinished;
	add_to_total(process, TOTAL_DROPPED_BY_LIMIT, channel->dropped_by_limit, &reader->dropped_by_limit);
	add_to_total(process, TOTAL_DROPPED_BUFFER_FULL, channel->dropped_when_full, &reader->dropped_when_full);
	add_to_total(process, TOTAL_CPU_PAUSED, channel->cpu_time_paused, &reader->cpu_paused);
	if (channel->time_on_tick != reader->time_on_tick)
		explain_tick(process);
	add_to_total(process, TOTAL_CPU_ON_TICK, channel->time_on_tick, &reader->time_on_tick);
	add_to_total(process, TOTAL_NOTICES_LOST, channel->notices_lost, &reader->notices_lost);
	add_to_total(process, TOTAL_THREADS_ON_TICK, channel->threads_moved_to_tick,
	             &reader->threads_moved_to_tick);
}

// Comes back soon enough that the next batch fills about a sixteenth of a channel, or a quarter of the limit on
// waiting samples.
static uint64_t next_drain(struct source *source, uint64_t now)
{
	struct agents *agents = (struct agents *)source;
	uint64_t interrupts = source->collector->totals[TOTAL_INTERRUPTS],
	         limit = source->collector->options.max_samples;
	uint64_t samples = min_u64(interrupts - agents->interrupts_at_poll, limit);
	uint64_t fullest =
	    max_u64(agents->fullest, limit >= SMALLEST_HEEDED_LIMIT ? samples * (CHANNEL_SIZE / 4) / limit : 0);
	uint64_t pause = (now - agents->last_poll) * (CHANNEL_SIZE / 16) / (fullest + 1);
	agents->last_poll = now;
	agents->interrupts_at_poll = interrupts;
	agents->fullest = 0;
	return fullest < CHANNEL_SIZE / 256 ? UINT64_MAX : now + pause;
}

static void log_began(struct source *source)
{
	struct collector *collector = source->collector;
	array_each (process, &collector->processes) {
		const struct channel_reader *reader = (*process)->of_source[source->slot];
		if (!reader)
			continue;
		array_each (note, &reader->notes)
			log_note(collector->log, *note);
		collector->totals[TOTAL_THREADS_ON_TICK] +=
		    min_u64(reader->threads_moved_to_tick, (*process)->threads.count);
	}
}

static void finish(struct source *source, UNUSED uint64_t now)
{
	array_free(&((struct agents *)source)->notice);
}

const struct source_operations agent_source = {
    sizeof(struct agents), .drain_process = drain_process, .poll = next_drain, .finish = finish,
    .on = {.process_began = process_began, .process_ended = process_ended, .log_began = log_began}};
