// From a sample of either engine to the log. A runtime may name its code only after that has run, so a sample
// that meets unknown code is held raw for a while.
#include "sampler/collector_state.h"

#define LONGEST_HOLD (5 * SECOND)
#define MOST_HELD (32 * MIB)

struct held_sample {
	struct thread *thread;
	struct raw_sample sample;
	uint64_t unknown; // the address at which its walk ended
	size_t size;
	uint64_t data[]; // what the sample points to
};

static struct walk walk_sample(struct thread *thread, const struct raw_sample *sample)
{
	struct process *process = thread->process;
	jit_apply_until(process, sample->time);
	if (sample->stack_goes_on)
		return deep_stack_walk(&thread->deep, process, thread->task, sample->time, &sample->registers,
		                       &sample->memory);
	return sample->registers.known ? stacks_walk(process, &sample->registers, &sample->memory)
	                               : (struct walk){.end = WALK_NO_RULE};
}

static void log_walk(struct thread *thread, const struct raw_sample *sample, struct walk *walk)
{
	struct collector *collector = thread->process->collector;
	stacks_correct_skid(thread->process, walk, sample->exact_pc);
	stacks_add_kernel(collector, walk, sample->kernel_frames, sample->kernel_frame_count);
	struct log_sample logged = {.thread = &thread->logged,
	                            .stack = stacks_intern(thread, walk),
	                            .time = sample->time,
	                            .weight = sample->counts[0],
	                            .other_counts = sample->counts + 1,
	                            .region = regions_id(thread->process, sample->region)};
	if (thread->watch)
		watcher_note_sample(&collector->watcher, thread, &logged);
	collector_log_sample(collector, &logged);
}

static const void *keep(uint8_t **to, const void *bytes, size_t size)
{
	const void *kept = *to;
	if (size)
		memcpy(*to, bytes, size);
	*to += size;
	return kept;
}

static void hold(struct thread *thread, const struct raw_sample *sample, uint64_t unknown)
{
	const struct stack_copy *parts = sample->memory.parts;
	size_t size =
	    sizeof(struct held_sample) + sample->kernel_frame_count * WORD + parts[0].size + parts[1].size;
	struct held_sample *held = must_realloc(NULL, size, 1);
	*held = (struct held_sample){thread, *sample, unknown, size};
	uint8_t *to = (uint8_t *)held->data;
	held->sample.kernel_frames = keep(&to, sample->kernel_frames, sample->kernel_frame_count * WORD);
	for (int i = 0; i < 2; i++)
		held->sample.memory.parts[i].bytes = keep(&to, parts[i].bytes, parts[i].size);
	array_push(&thread->process->held, held);
	thread->process->collector->held_size += size;
	thread->held_count++;
}

static uint64_t unknown_address(const struct walk *walk)
{
	return walk->end == WALK_NO_RULE && walk->count && !walk->frames[walk->count - 1].place
	           ? walk->frames[walk->count - 1].address
	           : 0;
}

void samples_take(struct thread *thread, const struct raw_sample *sample)
{
	struct process *process = thread->process;
	struct collector *collector = process->collector;
	thread->last_active = max_u64(thread->last_active, sample->time);
	if (collector->options.mode != MODE_EVENT)
		process->sampled_since_seen += sample->counts[0];
	if (pauses_cover(process, sample->time)) {
		collector->totals[TOTAL_CPU_PAUSED] += collector->options.mode == MODE_EVENT ? 0 : sample->counts[0];
		return;
	}
	collector->totals[TOTAL_INTERRUPTS]++;
	struct walk walk = walk_sample(thread, sample);
	if (sample->copy_is_short && walk.end == WALK_PAST_COPY)
		deep_stack_map_gaps(&thread->deep, process, thread->task, sample->time, &sample->memory.parts[0]);
	if (unknown_address(&walk) && jit_look(process)) {
		samples_retry(process, 0);
		walk = walk_sample(thread, sample);
	}
	// A collector in the program has only Mono's hooks to go by, and loses what it holds if that is killed.
	if (unknown_address(&walk) && !collector->in_process && sample->time > process->jit.told_until)
		hold(thread, sample, unknown_address(&walk));
	else
		log_walk(thread, sample, &walk);
}

void samples_take_listed(struct thread *thread, const struct raw_sample *sample, const uint8_t *addresses,
                         size_t count)
{
	struct collector *collector = thread->process->collector;
	struct walk walk = stacks_from_addresses(thread->process, addresses, count);
	log_note(collector->log,
	         "some samples are the program's own, with the stacks and weights that it gave them");
	collector->totals[TOTAL_INTERRUPTS]++;
	log_walk(thread, sample, &walk);
}

// Returns whether it is in the log now.
static bool retry(struct held_sample *held, bool is_last)
{
	struct process *process = held->thread->process;
	jit_apply_until(process, held->sample.time);
	is_last =
	    is_last || held->sample.time <= process->jit.told_until || process->collector->held_size > MOST_HELD;
	if (!is_last && !space_find(&process->space, held->unknown))
		return false;
	struct walk walk = walk_sample(held->thread, &held->sample);
	held->unknown = unknown_address(&walk);
	if (held->unknown && !is_last)
		return false;
	log_walk(held->thread, &held->sample, &walk);
	return true;
}

// Gives up on those of `leaving` too, unless that is NULL.
static void retry_all(struct process *process, uint64_t give_up_before, const struct thread *leaving)
{
	size_t kept = 0;
	give_up_before = max_u64(give_up_before, excess(clock_now(), LONGEST_HOLD));
	array_each (item, &process->held) {
		struct held_sample *held = *item;
		if (retry(held, held->sample.time < give_up_before || held->thread == leaving)) {
			process->collector->held_size -= held->size;
			held->thread->held_count--;
			free(held);
		} else {
			process->held.items[kept++] = held;
		}
	}
	process->held.count = kept;
}

void samples_retry(struct process *process, uint64_t give_up_before)
{
	retry_all(process, give_up_before, NULL);
}

void samples_release(struct thread *thread)
{
	retry_all(thread->process, 0, thread);
}
