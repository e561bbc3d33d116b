// Looks tell where a thread waits, and the scheduler's accounts tell for how long.
//
// Whenever a thread is found blocked, its accounts are exact, so its blocked time so far is its age less the
// time it ran or was ready to. What of that is not yet in the log goes to the waits seen around it. A thread
// whose accounts have not moved is still in the same wait.
#include "sampler/sources/wait_poller/thread_waits.h"

#include "sampler/collector_state.h"

enum {
	// Effort is counted in reads of schedstat, each about a microsecond.
	EFFORT_OF_LOOK = 2,
	EFFORT_OF_STACK = 8,
	LARGEST_STACK_COPY = 4 << 20,
	FIRST_COPY_OF_UNKNOWN_STACK = 16 << 10,
};

static uint32_t no_stack(struct thread *thread)
{
	return stacks_intern(thread, &(struct walk){.end = WALK_NO_RULE});
}

static void log_time(struct thread *thread, enum thread_state state, uint32_t stack, uint64_t end,
                     uint64_t length)
{
	if (length >= MICROSECOND)
		collector_log_sample(thread->process->collector,
		                     &(struct log_sample){&thread->logged, stack ? stack : no_stack(thread), state, 0,
		                                          excess(end, length), length / MICROSECOND * MICROSECOND,
		                                          .region = thread->watch->last_region});
}

// Time spent waiting for a CPU takes the stack that was seen last.
static void log_runnable(struct thread *thread, uint64_t now, uint64_t at_least)
{
	struct watch *watch = thread->watch;
	uint64_t length = excess(watch->last.runnable - watch->base.runnable, watch->runnable_logged);
	if (length < at_least || (at_least && !watch->last_stack))
		return;
	log_time(thread, STATE_RUNNABLE, watch->last_stack, now, length);
	watch->runnable_logged += length;
}

// A thread without a clock gives no samples, but its time still counts.
static void log_unsampled_running(struct thread *thread, uint64_t now, uint64_t at_least)
{
	struct watch *watch = thread->watch;
	uint64_t length = excess(watch->last.running - watch->base.running, watch->running_logged);
	if (thread->has_clock || length < at_least)
		return;
	log_time(thread, STATE_RUNNING, 0, now, length);
	watch->running_logged += length;
}

void watch_close_wait(struct thread *thread, int64_t more)
{
	struct watch *watch = thread->watch;
	int64_t length = watch->wait_length + more;
	watch->wait.weight = length > 0 ? (uint64_t)length / MICROSECOND * MICROSECOND : 0;
	if (watch->wait.weight || watch->is_announced)
		collector_log_sample(thread->process->collector, &watch->wait);
	watch->blocked_logged += watch->wait.weight;
	watch->is_waiting = watch->is_announced = false;
	watch->wait_length = 0;
}

// Time off the CPU that is in no record yet. Exact only while the thread is blocked.
static int64_t unaccounted(const struct watch *watch, const struct schedule *schedule, uint64_t now)
{
	uint64_t busy = schedule->running - watch->base.running + schedule->runnable - watch->base.runnable;
	return (int64_t)(now - watch->base_time - busy - watch->blocked_logged) - watch->wait_length;
}

// More than could have passed between looks was no wait: a hypervisor had the CPU, which the accounts leave
// out.
static int64_t without_stolen_time(struct thread *thread, int64_t time, uint64_t now)
{
	struct watch *watch = thread->watch;
	int64_t stolen = time - (int64_t)watch->blind_time;
	if (stolen <= 0)
		return time;
	log_time(thread, STATE_RUNNABLE, watch->last_stack, now, (uint64_t)stolen);
	watch->blocked_logged += (uint64_t)stolen;
	return time - stolen;
}

static void found_blocked(struct thread *thread, const struct schedule *schedule, uint64_t now, uint32_t stack,
                          uint32_t wait)
{
	struct watch *watch = thread->watch;
	int64_t time = unaccounted(watch, schedule, now);
	if (watch->is_waiting) {
		// If it was seen to run in between, that is when the first wait ended. Otherwise the two share alike.
		int64_t share = time < 0 ? time : time / 2;
		if (watch->first_sample && time > 0)
			share = time *
			        (int64_t)(excess(watch->first_sample, watch->last_look) * 1024 /
			                  max_u64(now - watch->last_look, 1)) /
			        1024;
		watch_close_wait(thread, share);
		time -= share;
	} else {
		watch->blind_time += 2 * (now - watch->last_look);
		time = without_stolen_time(thread, time, now);
	}
	watch->is_waiting = true;
	watch->wait_length = time;
	watch->wait = (struct log_sample){&thread->logged,
	                                  stack,
	                                  STATE_BLOCKED,
	                                  wait,
	                                  now - (uint64_t)(time > 0 ? time : 0),
	                                  .region = watch->region_of_wait};
	watch->last_region = watch->region_of_wait;
	watch->last_stack = stack;
	watch->blind_time = 0;
}

static void found_running(struct thread *thread, const struct schedule *schedule, uint64_t now)
{
	struct watch *watch = thread->watch;
	uint64_t gap = now - watch->last_look;
	if (watch->is_waiting) {
		int64_t rest = (int64_t)(gap - (schedule->running - watch->last.running) -
		                         (schedule->runnable - watch->last.runnable));
		if (watch->first_sample && rest > 0)
			rest = (int64_t)min_u64((uint64_t)rest, excess(watch->first_sample, watch->last_look));
		watch_close_wait(thread, rest);
	}
	// It has left the CPU since the last look, so it may have been in a wait that was too brief to see.
	if (schedule->slices != watch->last.slices)
		watch->blind_time += gap;
}

static struct stack_copy copy_stack(const struct thread *thread, uint64_t sp, size_t if_unknown,
                                    bytes_t *buffer)
{
	uint64_t to_top = thread->stack_top - sp;
	size_t size = to_top <= LARGEST_STACK_COPY ? to_top : if_unknown;
	array_reserve(buffer, size);
	return (struct stack_copy){sp, task_read_memory(&thread->watch->files, sp, buffer->items, size),
	                           buffer->items};
}

// Whether the thread has stayed off the CPU since `schedule` was read, which is then brought up to date.
static bool has_not_run(struct watcher *watcher, struct watch *watch, struct schedule *schedule)
{
	struct schedule after;
	if (!task_read_schedule(&watch->files, &watcher->descriptors_left, &after) ||
	    after.slices != schedule->slices)
		return false;
	*schedule = after;
	return true;
}

// Fails if the thread ran meanwhile, or is exiting and has let go of its memory.
static bool walk_blocked(struct watcher *watcher, struct thread *thread, const struct system_call *call,
                         struct schedule *schedule, struct walk *walk)
{
	struct watch *watch = thread->watch;
	struct stack_memory memory = {0};
	struct registers registers = {0};
	register_set(&registers, REGISTER_SP, call->sp);
	register_set(&registers, REGISTER_PC, call->pc);
	size_t size = FIRST_COPY_OF_UNKNOWN_STACK;
	for (;; size *= 16) {
		memory.parts[0] = copy_stack(thread, call->sp, size, &watcher->stacks[0]);
		if (!has_not_run(watcher, watch, schedule) || (!memory.parts[0].size && task_is_exiting(&watch->files)))
			return false;
		*walk = stacks_walk(thread->process, &registers, &memory);
		bool wants_more = walk->end == WALK_PAST_COPY || walk->end == WALK_LACKS_REGISTER;
		if (!wants_more || memory.parts[0].size != size || size >= LARGEST_STACK_COPY)
			break;
	}
	// It is in a handler on an alternate stack, and the walk has come to the stack that was interrupted.
	if (walk->end == WALK_PAST_COPY && walk->last_sp - call->sp > memory.parts[0].size) {
		memory.parts[1] = copy_stack(thread, walk->last_sp, LARGEST_STACK_COPY, &watcher->stacks[1]);
		if (!has_not_run(watcher, watch, schedule))
			return false;
		*walk = stacks_walk(thread->process, &registers, &memory);
	}
	// It may be in code of which word is still in the ring. One more look settles that.
	watch->is_retrying = walk->end == WALK_NO_RULE && !watch->is_retrying;
	return !watch->is_retrying;
}

static bool read_wait(struct watcher *watcher, struct thread *thread, const struct system_call *call,
                      struct schedule *schedule, uint32_t *stack, uint32_t *wait)
{
	struct log *log = watcher->collector->log;
	struct walk walk = {.end = WALK_NO_RULE};
	char description[128];
	watcher->effort += EFFORT_OF_STACK;
	thread->watch->region_of_wait = regions_id_of_thread(thread);
	if (call->sp ? !walk_blocked(watcher, thread, call, schedule, &walk)
	             : !has_not_run(watcher, thread->watch, schedule))
		return false;
	if (!call->sp)
		log_note(log, "some waits have no stack: the kernel does not let sonde look into the process, as after "
		              "PR_SET_DUMPABLE 0 or a change of user, or with kernel.yama.ptrace_scope above 1");
	describe_wait(&thread->watch->files, call, &thread->watch->epoll, description, sizeof description);
	*stack = stacks_intern(thread, &walk);
	*wait = log_marker(log, description);
	return true;
}

static void set_base(struct watch *watch, const struct schedule *schedule, uint64_t now)
{
	if (!watch->base.running) {
		watch->base_time = watch->last_look = now;
		watch->base.running = schedule->running;
	}
	// Only as much of its waiting for a CPU as fits can have come after its beginning.
	uint64_t off_cpu = excess(now - watch->base_time, schedule->running - watch->base.running);
	watch->base.runnable = excess(schedule->runnable, off_cpu);
	watch->last = watch->base;
	watch->has_base = true;
}

bool watch_look(struct watcher *watcher, struct thread *thread)
{
	struct watch *watch = thread->watch;
	struct schedule schedule;
	struct system_call call;
	uint32_t stack, wait;
	watcher->effort++;
	if (!task_read_schedule(&watch->files, &watcher->descriptors_left, &schedule))
		return false;
	uint64_t now = clock_now();
	if (!watch->has_base)
		set_base(watch, &schedule, now);
	if (watch->is_waiting && schedule.slices == watch->last.slices && schedule.running == watch->last.running) {
		watch->wait_length += (int64_t)(now - watch->last_look);
		watch->last_look = now;
		return true;
	}
	watcher->effort += EFFORT_OF_LOOK;
	bool is_blocked = task_read_blocked(&watch->files, &watcher->descriptors_left, &call);
	// If it proves not to have run since, it was blocked at this very moment.
	now = clock_now();
	if (is_blocked || watch->is_waiting)
		watch->changed = now;
	if (!is_blocked) {
		found_running(thread, &schedule, now);
	} else if (read_wait(watcher, thread, &call, &schedule, &stack, &wait)) {
		found_blocked(thread, &schedule, now, stack, wait);
	} else {
		found_running(thread, &schedule, now);
		watch->blind_time += now - watch->last_look;
	}
	watch->last = schedule;
	watch->last_look = thread->last_active = now;
	watch->first_sample = 0;
	log_runnable(thread, now, watcher->period / 2);
	log_unsampled_running(thread, now, 10 * watcher->period);
	return true;
}

void watch_end(struct thread *thread, uint64_t time, uint64_t cpu_time)
{
	struct watch *watch = thread->watch;
	struct schedule schedule = watch->last;
	time = max_u64(time, watch->last_look);
	// The accounts can be a tick behind. The program could claim anything.
	cpu_time = min_u64(cpu_time, schedule.running + time - watch->last_look + 20 * MILLISECOND);
	schedule.running = max_u64(schedule.running, cpu_time);
	found_running(thread, &schedule, time);
	watch->last = schedule;
	log_runnable(thread, time, 0);
	log_unsampled_running(thread, time, 0);
	// The rest passed in no wait that was seen. Without the final CPU time, the last stretch counts as running.
	int64_t rest = unaccounted(watch, &schedule, cpu_time ? time : watch->last_look);
	if (rest > (int64_t)thread->process->collector->watcher.period / 8)
		log_time(thread, STATE_RUNNABLE, watch->last_stack, time, (uint64_t)rest);
}
