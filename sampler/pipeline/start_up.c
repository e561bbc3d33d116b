// The CPU time of exec and the dynamic loader, which passes before an agent can sample.
//
// A thread's clock runs on through exec. So its reading as the agent starts is start-up only if the reading at
// the exec is known, and only as far as the ring engine has not sampled it.
#include "base/random.h"
#include "sampler/pipeline/state.h"
#include "sampler/target/task_state.h"

// The readings are the word of the program, which must not keep the collector writing for ever.
enum { MOST_PERIODS = 100000 };

// Whether the pid was last heard of as about to run a program that can have no agent.
static bool follows_unsampled_program(const struct process *process)
{
	array_each (expected, &process->collector->unsampled.expected)
		if (expected->pid == process->pid && expected->cause)
			return true;
	return false;
}

// Whether a process that has not been heard of can only have been spawned just now.
static bool is_newborn(const struct process *process)
{
	const struct unsampled *unsampled = &process->collector->unsampled;
	return !unsampled->may_hide_processes && !unsampled->count &&
	       !map_get(&unsampled->last_began, (uint64_t)process->pid, 0);
}

void start_up_note_beginning(struct process *process, const struct process *before, uint64_t cpu_time)
{
	if (!before)
		process->start_up = (struct start_up){is_newborn(process), 0, cpu_time};
	else if (before->channel)
		process->start_up = (struct start_up){before->is_executing, before->cpu_before_exec, cpu_time};
	else if (before->is_adopted && process->channel)
		process->start_up = before->start_up;
	process->start_up.is_known &= !follows_unsampled_program(process);
	process->start_up.agent_began = cpu_time;
	process->start_up.follows_ring = before && !before->channel;
}

void start_up_note_adoption(struct process *process)
{
	struct schedule schedule = {0};
	task_read_schedule(&(struct task_files){process->pid, process->pid, -1, -1}, &(int){0}, &schedule);
	process->start_up.until = schedule.running;
}

void start_up_log(struct thread *thread)
{
	struct process *process = thread->process;
	struct collector *collector = process->collector;
	struct start_up start_up = process->start_up;
	process->start_up = (struct start_up){0};
	if (!start_up.agent_began || collector->options.mode != MODE_CPU || !collector->options.sample)
		return;
	if (start_up.is_known || start_up.follows_ring)
		process->cpu_before_exec = start_up.agent_began;
	uint64_t time = start_up.is_known ? saturating_sub(start_up.until, start_up.from) : 0;
	// The adoption has counted it as time that no sample shows.
	if (start_up.follows_ring && start_up.from)
		collector->totals[TOTAL_CPU_START_UP] = saturating_sub(collector->totals[TOTAL_CPU_START_UP], time);
	// Rounding at random keeps the sum of many brief ones right.
	uint64_t period = options_period(&collector->options), seed = process->began;
	for (uint64_t left = min_u64((time + random_below(&seed, period)) / period, MOST_PERIODS); left; left--)
		samples_take(thread, &(struct observation){process->began, {period}, .is_start_up = true});
}
