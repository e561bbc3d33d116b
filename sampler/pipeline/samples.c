// From an observation to the log. A runtime may name its code only after that has run, so a sample
// that meets unknown code is held raw for a while.
#include "sampler/pipeline/state.h"
#include "unwind/i386/walk.h"

#define LONGEST_HOLD (5 * SECOND)
#define MOST_HELD (32 * MIB)

struct held_sample {
	struct thread *thread;
	struct observation observation;
	uint64_t unknown; // the address at which its walk ended
	size_t size;
	uint64_t data[]; // what the sample points to
};

void samples_log(struct collector *collector, const struct log_sample *sample)
{
	log_sample(collector->log, sample);
	collector->logged_since_flush++;
	collector->samples++;
}

struct walk samples_walk(struct thread *thread, const struct observation *observation)
{
	struct process *process = thread->process;
	// A worker's time is the present, and other sources may still have samples from before.
	jit_apply_until(process, observation->is_io_worker ? 0 : observation->time);
	return observation->stack_goes_on || observation->copy_is_short ? deep_stack_walk(thread, observation)
	                                                                : stacks_walk(process, observation);
}

static void count_in_code(struct process *process, const struct observation *observation,
                          const struct frame *frame)
{
	struct collector *collector = process->collector;
	uint32_t id = log_find_frame(collector->log, frame->place);
	const struct code_range *range =
	    id && names_count_sample(collector->names, id) ? space_find(&process->space, frame->address) : NULL;
	if (range && place_in(range, frame->address) == frame->place)
		names_keep_code(collector->names, id,
		                &(struct code_site){range->code, &process->space, range->bias,
		                                    runs_i386_code(&process->space, &observation->registers),
		                                    process->loaded_by});
}

static void log_walk(struct thread *thread, const struct observation *observation,
                     const struct script_stack *script, struct walk *walk)
{
	struct collector *collector = thread->process->collector;
	stacks_correct_skid(thread->process, walk, observation->exact_pc);
	scripts_splice(thread, observation, script, walk);
	if (observation->heap_site) {
		sources_call(collector, on.allocation_walked, thread, observation, walk);
		return;
	}
	stacks_add_kernel(collector, walk, observation->kernel_frames, observation->kernel_frame_count);
	struct log_sample logged = {.thread = &thread->logged,
	                            .stack = stacks_intern(thread, walk),
	                            .time = observation->time,
	                            .weight = observation->counts[0],
	                            .other_counts = observation->counts + 1,
	                            .region = regions_id(thread->process, observation->region)};
	if (walk->count > observation->kernel_frame_count)
		count_in_code(thread->process, observation, &walk->frames[observation->kernel_frame_count]);
	sources_call(collector, on.thread_sampled, thread, &logged);
	samples_log(collector, &logged);
}

static const void *keep(uint8_t **to, const void *bytes, size_t size)
{
	const void *kept = *to;
	if (size)
		memcpy(*to, bytes, size);
	*to += size;
	return kept;
}

static void hold(struct thread *thread, const struct observation *observation, uint64_t unknown)
{
	const struct stack_copy *parts = observation->memory.parts;
	size_t size =
	    sizeof(struct held_sample) + observation->kernel_frame_count * WORD + parts[0].size + parts[1].size;
	struct held_sample *held = must_realloc(NULL, size, 1);
	*held = (struct held_sample){thread, *observation, unknown, size};
	held->observation.chain.count = 0;
	uint8_t *to = (uint8_t *)held->data;
	held->observation.kernel_frames =
	    keep(&to, observation->kernel_frames, observation->kernel_frame_count * WORD);
	for (int i = 0; i < 2; i++)
		held->observation.memory.parts[i].bytes = keep(&to, parts[i].bytes, parts[i].size);
	array_push(&thread->process->held, held);
	thread->process->collector->held_size += size;
	thread->held_count++;
	thread->process->needs_prompt_drains = true;
}

uint64_t samples_unknown_address(const struct walk *walk)
{
	return walk->end == WALK_NO_RULE && walk->count && !walk->frames[walk->count - 1].place
	           ? walk->frames[walk->count - 1].address
	           : 0;
}

static void walk_or_hold(struct thread *thread, const struct observation *observation)
{
	struct process *process = thread->process;
	struct walk walk = samples_walk(thread, observation);
	if (observation->copy_is_short && walk.end == WALK_PAST_COPY && !walk.other_stack_size)
		deep_stack_map_gaps(thread, observation);
	if (samples_unknown_address(&walk) && jit_find_files(process)) {
		samples_retry(process, 0);
		walk = samples_walk(thread, observation);
	}
	const struct script_stack *script =
	    observation->is_start_up ? NULL : scripts_of_sample(thread, observation);
	bool has_script = script && script->frames.count;
	// A collector in the program holds no samples: hooks report code to it at once, and SIGKILL would lose
	// them.
	if (samples_unknown_address(&walk) && !has_script && !process->collector->setup.in_process &&
	    observation->time > process->jit.complete_until)
		hold(thread, observation, samples_unknown_address(&walk));
	else
		log_walk(thread, observation, script, &walk);
}

void samples_take(struct thread *thread, const struct observation *observation)
{
	struct process *process = thread->process;
	struct collector *collector = process->collector;
	// A sample that the program made up says nothing of its CPU time.
	bool is_own = observation->listed_frame_count;
	uint64_t cpu_time = is_own || collector->options.mode == MODE_EVENT ? 0 : observation->counts[0];
	if (is_own)
		log_note(collector->log,
		         "some samples are the program's own, with the stacks and weights that it gave them");
	thread->last_active = max_u64(thread->last_active, observation->time);
	process->sampled_since_seen += cpu_time;
	if (!is_own && pauses_cover(process, observation)) {
		collector->totals[TOTAL_CPU_PAUSED] += cpu_time;
		return;
	}
	collector->totals[TOTAL_INTERRUPTS]++;
	walk_or_hold(thread, observation);
}

void samples_take_allocation(struct thread *thread, const struct observation *observation)
{
	thread->process->collector->totals[TOTAL_HEAP_SAMPLES]++;
	walk_or_hold(thread, observation);
}

// Returns whether it is in the log now.
static bool retry(struct held_sample *held, bool is_last)
{
	struct process *process = held->thread->process;
	jit_apply_until(process, held->observation.time);
	is_last = is_last || held->observation.time <= process->jit.complete_until ||
	          process->collector->held_size > MOST_HELD;
	if (!is_last && !space_find(&process->space, held->unknown))
		return false;
	struct walk walk = samples_walk(held->thread, &held->observation);
	held->unknown = samples_unknown_address(&walk);
	if (held->unknown && !is_last)
		return false;
	log_walk(held->thread, &held->observation, NULL, &walk);
	return true;
}

// Gives up on those of `leaving` too, unless that is NULL.
static void retry_all(struct process *process, uint64_t give_up_before, const struct thread *leaving)
{
	size_t kept = 0;
	give_up_before = max_u64(give_up_before, saturating_sub(clock_now(), LONGEST_HOLD));
	array_each (item, &process->held) {
		struct held_sample *held = *item;
		if (retry(held, held->observation.time < give_up_before || (leaving && held->thread == leaving))) {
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
