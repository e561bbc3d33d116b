// Polls tell where a thread waits, and schedstat tells for how long.
//
// Whenever a thread is found blocked, its schedstat is exact, so its blocked time so far is its age less the
// time it ran or was ready to. What of that is not yet in the log goes to the waits seen around it. A thread
// whose schedstat has not changed is still in the same wait.
#include "sampler/sources/wait_poller/thread_waits.h"

#include "pmu/privileges.h"
#include "sampler/target/i386_calls.h"
#include "sampler/target/target.h"

enum {
	// Effort is counted in reads of schedstat, each about a microsecond.
	EFFORT_OF_POLL = 2,
	EFFORT_OF_STACK = 8,
	SLOWEST_TICK = 10 * MILLISECOND,
	LARGEST_STACK_COPY = 4 << 20,
	FIRST_COPY_OF_UNKNOWN_STACK = 16 << 10,
};

static uint32_t no_stack(struct thread *thread)
{
	return stacks_intern(thread, &(struct walk){.end = WALK_NO_RULE});
}

static void log_time(struct thread_waits *waits, enum thread_state state, uint32_t stack, uint64_t end,
                     uint64_t length)
{
	if (length >= MICROSECOND)
		samples_log(waits->thread->process->collector,
		            &(struct log_sample){&waits->thread->logged, stack ? stack : no_stack(waits->thread), state,
		                                 0, saturating_sub(end, length), length / MICROSECOND * MICROSECOND,
		                                 .region = waits->last_region});
}

// Time spent waiting for a CPU takes the stack that was seen last.
static void log_runnable(struct thread_waits *waits, uint64_t now, uint64_t at_least)
{
	uint64_t length = saturating_sub(waits->last.runnable - waits->base.runnable, waits->runnable_logged);
	if (length < at_least || (at_least && !waits->last_stack))
		return;
	log_time(waits, STATE_RUNNABLE, waits->last_stack, now, length);
	waits->runnable_logged += length;
}

// A thread without a clock gives no samples, but its time still counts.
static void log_unsampled_running(struct thread_waits *waits, uint64_t now, uint64_t at_least)
{
	uint64_t length = saturating_sub(waits->last.running - waits->base.running, waits->running_logged);
	if (waits->thread->has_clock || length < at_least)
		return;
	log_time(waits, STATE_RUNNING, 0, now, length);
	waits->running_logged += length;
}

static uint32_t as_microseconds(int64_t time)
{
	return time > 0 ? (uint32_t)min_u64((uint64_t)time / MICROSECOND, UINT32_MAX) : 0;
}

// The wait lasted this much longer than until the last poll.
static void log_blocked(struct thread_waits *waits, int64_t more)
{
	int64_t length = waits->wait_length + more;
	waits->wait.weight = length > 0 ? (uint64_t)length / MICROSECOND * MICROSECOND : 0;
	waits->wait.wait = causes_log(waits->poller->causes, &waits->cause);
	if (waits->wait.weight || waits->is_announced)
		samples_log(waits->thread->process->collector, &waits->wait);
	waits->blocked_logged += waits->wait.weight;
	waits->is_announced = false;
	waits->wait_length = waits->since_sure = 0;
}

static void close_wait(struct thread_waits *waits, int64_t more, bool is_cut_short)
{
	// A signal that kills the process wakes the thread too.
	if (waits->cause.wait.cycle && !is_cut_short && !waits->is_stuck_for_good &&
	    !task_is_exiting(&waits->files))
		waits->cause.wait.cycle = CYCLE_LEFT;
	causes_end(waits->poller->causes, waits->thread, &waits->cause, is_cut_short);
	log_blocked(waits, more);
	waits->is_waiting = waits->is_stuck_for_good = false;
	waits->thread->wait = NULL;
}

void waits_cut_short(struct thread_waits *waits)
{
	close_wait(waits, 0, true);
}

void waits_announce(struct thread_waits *waits)
{
	uint32_t wait = causes_log(waits->poller->causes, &waits->cause);
	if (waits->is_announced && wait == waits->wait.wait)
		return;
	waits->wait.wait = wait;
	log_open_wait(waits->thread->process->collector->log, &waits->wait);
	waits->is_announced = true;
}

// A wait gets a record for each holder in turn.
static void found_still_waiting(struct thread_waits *waits, uint64_t now)
{
	struct wait_party earlier, *other = &waits->cause.wait.other;
	int64_t gap = (int64_t)(now - waits->last_poll);
	waits->last_poll = now;
	waits->poller->effort += waits->cause.find_holder || waits->cause.is_incomplete ? EFFORT_OF_POLL : 0;
	waits->poller->effort += waits->cause.has_changed != NULL;
	if (causes_follow(waits->poller->causes, waits->thread, &waits->cause, &earlier)) {
		struct wait_party present = *other;
		*other = earlier;
		if (waits->cause.wait.cycle)
			waits->cause.wait.cycle = CYCLE_LEFT;
		waits->wait.unsure[1] = as_microseconds(waits->since_sure + gap / 2);
		log_blocked(waits, gap / 2);
		*other = present;
		waits->cause.wait.cycle = CYCLE_NONE;
		gap -= gap / 2;
		waits->wait.time = now - (uint64_t)gap;
		waits->wait.unsure[0] = as_microseconds(gap);
		waits->wait.unsure[1] = 0;
		waits->changed = now;
	}
	waits->wait_length += gap;
	waits->since_sure = waits->cause.is_released ? waits->since_sure + gap : 0;
}

// Time off the CPU that is in no record yet. Exact only while the thread is blocked.
static int64_t unaccounted(const struct thread_waits *waits, const struct schedule *schedule, uint64_t now)
{
	uint64_t busy = schedule->running - waits->base.running + schedule->runnable - waits->base.runnable;
	return (int64_t)(now - waits->base_time - busy - waits->blocked_logged) - waits->wait_length;
}

// Time off the CPU beyond unobserved_time is steal time, which schedstat leaves out. It is logged as runnable.
static int64_t without_stolen_time(struct thread_waits *waits, int64_t time, uint64_t now)
{
	int64_t stolen = time - (int64_t)waits->unobserved_time;
	if (stolen <= 0)
		return time;
	log_time(waits, STATE_RUNNABLE, waits->last_stack, now, (uint64_t)stolen);
	waits->blocked_logged += (uint64_t)stolen;
	return time - stolen;
}

static void found_blocked(struct thread_waits *waits, const struct schedule *schedule, uint64_t now,
                          const struct blocked_thread *blocked)
{
	int64_t time = unaccounted(waits, schedule, now);
	uint32_t stack = stacks_intern(waits->thread, blocked->walk);
	// Unless it has left the CPU only this once, some of the time may belong to other waits.
	bool is_sure = !waits->is_waiting && !waits->unobserved_time && schedule->slices == waits->last.slices;
	if (waits->is_waiting) {
		// If it was seen to run in between, that is when the earlier wait ended. Otherwise the two share alike.
		int64_t share = time < 0 ? time : time / 2;
		if (waits->first_sample && time > 0)
			share = time *
			        (int64_t)(saturating_sub(waits->first_sample, waits->last_poll) * 1024 /
			                  max_u64(now - waits->last_poll, 1)) /
			        1024;
		waits->wait.unsure[1] = as_microseconds(waits->since_sure + share);
		close_wait(waits, share, false);
		time -= share;
	} else {
		waits->unobserved_time += 2 * (now - waits->last_poll);
		time = without_stolen_time(waits, time, now);
	}
	causes_begin(waits->poller->causes, blocked, &waits->cause);
	waits->thread->wait = &waits->cause;
	waits->is_waiting = true;
	waits->unknown_code = samples_unknown_address(blocked->walk);
	waits->wait_length = time;
	waits->wait = (struct log_sample){
	    &waits->thread->logged,         stack, STATE_BLOCKED, 0, now - (uint64_t)(time > 0 ? time : 0),
	    .region = waits->region_of_wait};
	waits->wait.unsure[0] = is_sure ? 0 : as_microseconds(time);
	waits->last_region = waits->region_of_wait;
	waits->last_stack = stack;
	waits->unobserved_time = 0;
}

static void found_running(struct thread_waits *waits, const struct schedule *schedule, uint64_t now,
                          bool has_ended)
{
	uint64_t gap = now - waits->last_poll;
	if (waits->is_waiting) {
		int64_t rest = (int64_t)(gap - (schedule->running - waits->last.running) -
		                         (schedule->runnable - waits->last.runnable));
		if (waits->first_sample && rest > 0)
			rest = (int64_t)min_u64((uint64_t)rest, saturating_sub(waits->first_sample, waits->last_poll));
		// While a thread runs, its schedstat lags by up to a tick.
		int64_t unsure =
		    schedule->slices - waits->last.slices <= 1 && rest > SLOWEST_TICK ? SLOWEST_TICK : rest;
		waits->wait.unsure[1] = as_microseconds(waits->since_sure + unsure);
		close_wait(waits, rest, has_ended && waits->cause.wait.cycle);
	}
	// It has left the CPU since the last poll, so it may have been in a wait that was too brief to see.
	if (schedule->slices != waits->last.slices)
		waits->unobserved_time += gap;
}

static struct stack_copy copy_stack(const struct thread_waits *waits, uint64_t sp, size_t if_unknown,
                                    bytes_t *buffer)
{
	uint64_t to_top = waits->thread->stack_top - sp;
	size_t size = to_top <= LARGEST_STACK_COPY ? to_top : if_unknown;
	array_reserve(buffer, size);
	return (struct stack_copy){sp, target_read_memory(waits->files.tid, sp, buffer->items, size),
	                           buffer->items};
}

// Whether the thread has stayed off the CPU since `schedule` was read, which is then brought up to date.
static bool has_not_run(struct poller *poller, struct thread_waits *waits, struct schedule *schedule)
{
	struct schedule after;
	if (!task_read_schedule(&waits->files, &poller->descriptors_left, &after) ||
	    after.slices != schedule->slices)
		return false;
	*schedule = after;
	return true;
}

// Fails if the thread ran meanwhile, or is exiting and has let go of its memory.
static bool walk_blocked(struct poller *poller, struct thread_waits *waits, const struct system_call *call,
                         struct schedule *schedule, struct walk *walk)
{
	// With a time of 0 no new JIT code is applied, since samples still in the channel need the old code.
	struct observation seen = {0};
	struct stack_copy *parts = seen.memory.parts;
	register_set(&seen.registers, REGISTER_SP, call->sp);
	register_set(&seen.registers, REGISTER_PC, call->pc);
	if (RUNS_I386 && call->is_i386)
		i386_call_registers(call, &seen.registers);
	target_read_saved_thread(waits->files.tid, &(struct system_call){0}, &seen.registers);
	const struct script_stack *script = scripts_of_thread(waits->thread, false);
	size_t size = FIRST_COPY_OF_UNKNOWN_STACK;
	// A core is often that of a stack overflow.
	size_t largest = (size_t)LARGEST_STACK_COPY * (target_is_core(waits->files.tid) ? 16 : 1);
	for (;; size *= 16) {
		parts[0] = copy_stack(waits, call->sp, size, &poller->stacks[0]);
		if (!has_not_run(poller, waits, schedule) || (!parts[0].size && task_is_exiting(&waits->files)))
			return false;
		*walk = samples_walk(waits->thread, &seen);
		bool wants_more = walk->end == WALK_PAST_COPY || walk->end == WALK_LACKS_REGISTER;
		if (!wants_more || walk->other_stack_size || parts[0].size != size || size >= largest)
			break;
	}
	// It is in a handler on an alternate stack, and the walk has come to the stack that was interrupted.
	// Or it is in a call that a goroutine made on the thread's stack.
	if (walk->end == WALK_PAST_COPY && walk->last_sp - call->sp > parts[0].size) {
		size = walk->other_stack_size ? walk->other_stack_size : LARGEST_STACK_COPY;
		parts[1] = copy_stack(waits, walk->last_sp, size, &poller->stacks[1]);
		if (!has_not_run(poller, waits, schedule))
			return false;
		*walk = samples_walk(waits->thread, &seen);
	}
	scripts_splice(waits->thread, &seen, script, walk);
	// It may be in code whose notice is still in the channel. One more poll settles that.
	waits->is_retrying = walk->end == WALK_NO_RULE && !waits->is_retrying;
	return !waits->is_retrying;
}

static void note_obstacle(struct log *log, struct thread_waits *waits)
{
	if (!waits->obstacle && !(waits->obstacle = blocked_stacks_obstacle(waits->files.tid)))
		return;
	char *note = must_format("some waits have no stack: %s", waits->obstacle);
	log_note(log, note);
	free(note);
}

static bool read_stack(struct poller *poller, struct thread_waits *waits, const struct system_call *call,
                       struct schedule *schedule, struct walk *walk)
{
	*walk = (struct walk){.end = WALK_NO_RULE};
	poller->effort += EFFORT_OF_STACK;
	waits->region_of_wait = regions_id_of_thread(waits->thread);
	if (call->sp ? !walk_blocked(poller, waits, call, schedule, walk) : !has_not_run(poller, waits, schedule))
		return false;
	if (!call->sp)
		note_obstacle(poller->source.collector->log, waits);
	return true;
}

static void set_base(struct thread_waits *waits, const struct schedule *schedule, uint64_t now)
{
	if (!waits->base.running) {
		waits->base_time = waits->last_poll = now;
		waits->base.running = schedule->running;
	}
	// Runnable time since base_time cannot exceed the time off the CPU since then.
	uint64_t off_cpu = saturating_sub(now - waits->base_time, schedule->running - waits->base.running);
	waits->base.runnable = saturating_sub(schedule->runnable, off_cpu);
	waits->last = waits->base;
	waits->has_base = true;
}

static bool has_code_been_reported(const struct thread_waits *waits)
{
	struct process *process = waits->thread->process;
	if (!waits->unknown_code)
		return false;
	jit_find_files(process);
	return space_find(&process->space, waits->unknown_code);
}

bool waits_go_on(struct thread_waits *waits, uint64_t now)
{
	if (!waits->is_waiting || has_code_been_reported(waits) ||
	    (waits->cause.has_changed && waits->cause.has_changed(waits->thread, &waits->cause)))
		return false;
	found_still_waiting(waits, now);
	deadlock_search(waits);
	return true;
}

void waits_extend(struct thread_waits *waits, uint64_t until)
{
	if (!waits->is_waiting || waits->first_sample || until <= waits->last_poll)
		return;
	int64_t gap = (int64_t)(until - waits->last_poll);
	waits->last_poll = until;
	waits->wait_length += gap;
	waits->since_sure += waits->cause.is_released ? gap : 0;
}

bool waits_poll(struct poller *poller, struct thread_waits *waits)
{
	struct schedule schedule;
	struct system_call call;
	struct walk walk;
	poller->effort++;
	if (!task_read_schedule(&waits->files, &poller->descriptors_left, &schedule))
		return false;
	uint64_t now = clock_now();
	if (!waits->has_base)
		set_base(waits, &schedule, now);
	if (schedule.slices == waits->last.slices && schedule.running == waits->last.running &&
	    waits_go_on(waits, now))
		return true;
	if (waits->is_waiting && schedule.running != waits->last.running)
		waits_extend(waits, idle_threads_quiet_until(poller, waits));
	poller->effort += EFFORT_OF_POLL;
	bool is_blocked = task_read_blocked(&waits->files, &poller->descriptors_left, &call);
	call.is_i386 = RUNS_I386 && is_blocked && i386_is_call(waits->files.tid, &call);
	// If it proves not to have run since, it was blocked at this very moment.
	now = clock_now();
	if (is_blocked || waits->is_waiting)
		waits->changed = now;
	if (!is_blocked) {
		found_running(waits, &schedule, now, false);
	} else if (read_stack(poller, waits, &call, &schedule, &walk)) {
		found_blocked(waits, &schedule, now, &(struct blocked_thread){waits->thread, &call, &walk});
	} else {
		found_running(waits, &schedule, now, false);
		waits->unobserved_time += now - waits->last_poll;
	}
	waits->last = schedule;
	waits->last_poll = waits->thread->last_active = now;
	waits->first_sample = 0;
	log_runnable(waits, now, poller->period / 2);
	log_unsampled_running(waits, now, 10 * poller->period);
	return true;
}

void waits_end(const struct poller *poller, struct thread_waits *waits, uint64_t time, uint64_t cpu_time)
{
	struct schedule schedule = waits->last;
	time = max_u64(time, waits->last_poll);
	// cpu_time is the program's word, so it is clamped. schedstat can lag by a tick.
	cpu_time = min_u64(cpu_time, schedule.running + time - waits->last_poll + 20 * MILLISECOND);
	schedule.running = max_u64(schedule.running, cpu_time);
	found_running(waits, &schedule, time, true);
	waits->last = schedule;
	log_runnable(waits, time, 0);
	log_unsampled_running(waits, time, 0);
	// The rest passed in no wait that was seen. Without the final CPU time, the last stretch counts as running.
	int64_t rest = unaccounted(waits, &schedule, cpu_time ? time : waits->last_poll);
	if (rest > (int64_t)poller->period / 8)
		log_time(waits, STATE_RUNNABLE, waits->last_stack, time, (uint64_t)rest);
}
