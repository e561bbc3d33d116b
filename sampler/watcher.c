// Looks tell where a thread waits, and the scheduler's accounts tell for how long.
//
// Whenever a thread is found blocked, its accounts are exact, so its blocked time so far is its age less the
// time it ran or was ready to. What of that is not yet in the log goes to the waits seen around it. A thread
// whose accounts have not moved is still in the same wait, and is looked at ever more rarely.
#include <sys/resource.h>
#include <unistd.h>

#include "base/random.h"
#include "sampler/collector_state.h"
#include "sampler/wait_kind.h"

#define LONGEST_INTERVAL (250 * MILLISECOND)
#define LONGEST_INTERVAL_FOR_RUNNER (10 * MILLISECOND)
#define MOST_SLACK (12 * MILLISECOND)
#define ROLL_CALL_INTERVAL (200 * MILLISECOND)
#define BUDGET_WINDOW (50 * MILLISECOND)

enum {
	// Effort is counted in reads of schedstat, each about a microsecond.
	EFFORT_OF_LOOK = 2,
	EFFORT_OF_STACK = 8,
	EFFORT_PER_PERIOD = 24,
	// All waits of age A together are looked at this many times in a further A.
	IDLE_LOOKS = 1024,
	// The same for one thread that has been seen in no wait for A. Waking up is most of the cost of watching
	// it.
	LOOKS_AT_RUNNER = 32,
	FEWEST_FOR_ROLL_CALL = 64,
	DESCRIPTORS_FOR_OTHER_USES = 320,
	LARGEST_STACK_COPY = 4 << 20,
	COPY_OF_UNKNOWN_STACK = 128 << 10,
};

struct watch {
	size_t appointment;
	struct task_files files;
	struct epoll_memo epoll;

	bool has_base;
	uint64_t base_time;
	struct schedule base, last; // at base_time, and at the last look
	uint64_t last_look, changed;
	uint64_t blocked_logged, runnable_logged, running_logged;
	uint64_t blind_time; // in which a wait could have passed unseen, since the last one that was seen

	uint32_t last_stack;
	uint64_t first_sample; // since the last look, or 0

	bool is_waiting, is_announced, is_retrying;
	struct log_sample wait;
	int64_t wait_length; // until the last look; it can start out negative, to make up for the wait before
};

void watcher_init(struct watcher *watcher, struct collector *collector)
{
	struct rlimit limit = {0};
	getrlimit(RLIMIT_NOFILE, &limit);
	*watcher = (struct watcher){
	    .collector = collector,
	    .period = options_period(&collector->options),
	    .random = clock_now(),
	    .stretch = 100,
	    .own_files = {getpid(), gettid(), -1, -1},
	    .descriptors_left = (int)min_u64(excess(limit.rlim_cur, DESCRIPTORS_FOR_OTHER_USES) * 3 / 4, 1 << 20)};
}

void watcher_free(struct watcher *watcher)
{
	array_free(&watcher->appointments);
	array_free(&watcher->stack);
	task_close(&watcher->own_files, &watcher->descriptors_left);
}

void watcher_add(struct watcher *watcher, struct thread *thread)
{
	struct watch *watch = thread->watch = must_new(struct watch);
	watch->appointment = watcher->appointments.count;
	watch->files = (struct task_files){thread->process->pid, thread->task, -1, -1};
	watch->base_time = watch->last_look = watch->changed = thread->logged.begin;
	array_push(&watcher->appointments, {0, 0, thread});
}

void watcher_note_begin(struct thread *thread, uint64_t time, uint64_t cpu_time)
{
	if (thread->watch->has_base)
		return;
	thread->watch->base_time = thread->watch->last_look = time;
	thread->watch->base.running = thread->watch->last.running = cpu_time;
}

void watcher_note_sample(struct watcher *watcher, struct thread *thread, const struct log_sample *sample)
{
	struct watch *watch = thread->watch;
	watch->last_stack = sample->stack;
	if (!watch->first_sample && sample->time > watch->last_look)
		watch->first_sample = sample->time;
	if (watch->is_waiting && watch->first_sample)
		watcher->appointments.items[watch->appointment].due = 0;
}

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
		                                          excess(end, length), length / MICROSECOND * MICROSECOND});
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

static void close_wait(struct thread *thread, int64_t more)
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
			        (int64_t)((watch->first_sample - watch->last_look) * 1024 /
			                  max_u64(now - watch->last_look, 1)) /
			        1024;
		close_wait(thread, share);
		time -= share;
	} else {
		watch->blind_time += 2 * (now - watch->last_look);
		time = without_stolen_time(thread, time, now);
	}
	watch->is_waiting = true;
	watch->wait_length = time;
	watch->wait = (struct log_sample){
	    &thread->logged, stack, STATE_BLOCKED, wait, now - (uint64_t)(time > 0 ? time : 0), 0};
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
			rest = (int64_t)min_u64((uint64_t)rest, watch->first_sample - watch->last_look);
		close_wait(thread, rest);
	}
	// It has left the CPU since the last look, so it may have been in a wait that was too brief to see.
	if (schedule->slices != watch->last.slices)
		watch->blind_time += gap;
}

static struct stack_memory copy_stack(struct watcher *watcher, const struct thread *thread, uint64_t sp)
{
	uint64_t to_top = thread->stack_top - sp;
	size_t size = to_top <= LARGEST_STACK_COPY ? to_top : COPY_OF_UNKNOWN_STACK;
	array_reserve(&watcher->stack, size);
	return (struct stack_memory){
	    {{sp, task_read_memory(&thread->watch->files, sp, watcher->stack.items, size), watcher->stack.items}}};
}

// Takes the stack of a blocked thread. Fails if the thread ran meanwhile, and otherwise updates `schedule`.
static bool read_wait(struct watcher *watcher, struct thread *thread, const struct system_call *call,
                      struct schedule *schedule, uint64_t *now, uint32_t *stack, uint32_t *wait)
{
	struct watch *watch = thread->watch;
	struct log *log = watcher->collector->log;
	char description[128];
	struct schedule after;
	struct stack_memory memory = call->sp ? copy_stack(watcher, thread, call->sp) : (struct stack_memory){0};
	uint64_t confirmed = clock_now();
	watcher->effort += EFFORT_OF_STACK;
	if (!task_read_schedule(&watch->files, &watcher->descriptors_left, &after) ||
	    after.slices != schedule->slices)
		return false;
	describe_wait(&watch->files, call, &watch->epoll, description, sizeof description);

	struct walk walk = {.end = WALK_NO_RULE};
	if (call->sp) {
		struct registers registers = {0};
		register_set(&registers, REGISTER_SP, call->sp);
		register_set(&registers, REGISTER_PC, call->pc);
		walk = stacks_walk(thread->process, &registers, &memory);
		// It may be in code of which word is still in the ring. One more look settles that.
		watch->is_retrying = walk.end == WALK_NO_RULE && !watch->is_retrying;
		if (watch->is_retrying)
			return false;
	}
	if (!memory.parts[0].size)
		log_note(log, "some waits have no stack: the kernel does not let sonde look into the process, as after "
		              "PR_SET_DUMPABLE 0 or a change of user, or with kernel.yama.ptrace_scope above 1");
	*schedule = after;
	*now = confirmed;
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

static void extend_wait(struct watch *watch, uint64_t now)
{
	watch->wait_length += (int64_t)(now - watch->last_look);
	watch->last_look = now;
}

// Returns false if the thread is gone.
static bool look(struct watcher *watcher, struct thread *thread)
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
		extend_wait(watch, now);
		return true;
	}
	watcher->effort += EFFORT_OF_LOOK;
	bool is_blocked = task_read_blocked(&watch->files, &watcher->descriptors_left, &call);
	if (is_blocked || watch->is_waiting)
		watch->changed = now;
	if (!is_blocked) {
		found_running(thread, &schedule, now);
	} else if (read_wait(watcher, thread, &call, &schedule, &now, &stack, &wait)) {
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

void watcher_remove(struct watcher *watcher, struct thread *thread, uint64_t time, uint64_t cpu_time)
{
	struct watch *watch = thread->watch;
	struct schedule schedule = watch->last;
	time = max_u64(time, watch->last_look);
	schedule.running = max_u64(schedule.running, cpu_time);
	found_running(thread, &schedule, time);
	watch->last = schedule;
	log_runnable(thread, time, 0);
	log_unsampled_running(thread, time, 0);
	// The rest passed in no wait that was seen. Without the final CPU time, the last stretch counts as running.
	int64_t rest = unaccounted(watch, &schedule, cpu_time ? time : watch->last_look);
	if (rest > (int64_t)watcher->period / 8)
		log_time(thread, STATE_RUNNABLE, watch->last_stack, time, (uint64_t)rest);
	watcher->thread_time_of_ended += excess(time, watch->base_time);

	array_remove(&watcher->appointments, watch->appointment);
	if (watch->appointment < watcher->appointments.count)
		watcher->appointments.items[watch->appointment].thread->watch->appointment = watch->appointment;
	task_close(&watch->files, &watcher->descriptors_left);
	free(watch);
	thread->watch = NULL;
}

// Many busy threads make the looks rarer instead of dearer. Their weights grow to match.
static void keep_to_budget(struct watcher *watcher, uint64_t now)
{
	enum { LARGEST_STRETCH = 100000 };
	uint64_t window = now - watcher->window_start;
	if (window < BUDGET_WINDOW)
		return;
	uint64_t allowed = EFFORT_PER_PERIOD * window / min_u64(watcher->period, MILLISECOND);
	uint64_t wanted = watcher->stretch * watcher->effort / allowed;
	watcher->stretch = min_u64(max_u64((watcher->stretch + wanted) / 2, 100), LARGEST_STRETCH);
	watcher->window_start = now;
	watcher->effort = 0;
}

static uint64_t interval_for(const struct watcher *watcher, const struct watch *watch, uint64_t tick)
{
	uint64_t age = watch->last_look - watch->changed;
	uint64_t relaxed = watch->is_waiting ? age * min_u64(watcher->appointments.count, IDLE_LOOKS) / IDLE_LOOKS
	                                     : min_u64(age / LOOKS_AT_RUNNER, LONGEST_INTERVAL_FOR_RUNNER) * tick /
	                                           watcher->period;
	return min_u64(max_u64(relaxed, tick * watcher->stretch / 100), max_u64(LONGEST_INTERVAL, tick));
}

static void schedule_look(struct watcher *watcher, const struct watch *watch, uint64_t now, uint64_t interval)
{
	struct appointment *appointment = &watcher->appointments.items[watch->appointment];
	appointment->due = now + interval;
	appointment->slack = min_u64(interval / 2, MOST_SLACK);
}

// The process's CPU time less what its threads are known to have used. It moves only if a waiting thread runs.
static uint64_t unexplained_time(struct watcher *watcher, struct process *process)
{
	uint64_t time = clock_read(process->cpu_clock);
	struct schedule fresh;
	if (watcher->collector->in_process &&
	    task_read_schedule(&watcher->own_files, &watcher->descriptors_left, &fresh))
		time -= fresh.running;
	map_each (entry, &process->threads) {
		struct watch *watch = ((struct thread *)entry->value)->watch;
		bool is_fresh =
		    !watch->is_waiting && task_read_schedule(&watch->files, &watcher->descriptors_left, &fresh);
		time -= is_fresh ? fresh.running : watch->last.running;
	}
	return time;
}

// One reading of the process's clock can stand in for a look at each of its waiting threads, at a twentieth of
// the cost.
static void take_roll_call(struct watcher *watcher, struct process *process, uint64_t now)
{
	uint64_t unexplained = unexplained_time(watcher, process);
	// A tick between the readings spoils them.
	if (unexplained != process->unexplained)
		unexplained = unexplained_time(watcher, process);
	if (unexplained != process->unexplained) {
		process->unexplained = unexplained;
		process->quiet_since = clock_now();
		return;
	}
	map_each (entry, &process->threads) {
		struct watch *watch = ((struct thread *)entry->value)->watch;
		if (watch->is_waiting && watch->last_look >= process->quiet_since) {
			extend_wait(watch, now);
			schedule_look(watcher, watch, now, interval_for(watcher, watch, watcher->period));
		}
	}
}

uint64_t watcher_step(struct watcher *watcher, uint64_t now)
{
	// An uneven pace cannot fall into step with periodic work.
	uint64_t tick = watcher->period * 3 / 4 + random_below(&watcher->random, watcher->period / 2),
	         next = UINT64_MAX;
	keep_to_budget(watcher, now);
	if (now >= watcher->next_roll_call) {
		watcher->next_roll_call = now + ROLL_CALL_INTERVAL;
		array_each (process, &watcher->collector->processes)
			if ((*process)->threads.count >= FEWEST_FOR_ROLL_CALL && !(*process)->is_executing)
				take_roll_call(watcher, *process, now);
	}
	array_each (appointment, &watcher->appointments) {
		struct thread *thread = appointment->thread;
		// Looks that are nearly due come along, to save a wake-up.
		if (appointment->due <= now + appointment->slack) {
			bool is_there = !thread->process->is_executing && look(watcher, thread);
			schedule_look(watcher, thread->watch, now,
			              is_there ? interval_for(watcher, thread->watch, tick) : 10 * tick);
		}
		next = min_u64(next, appointment->due);
	}
	return next;
}

void watcher_flush(struct watcher *watcher, uint64_t now, bool forget)
{
	uint64_t thread_time = watcher->thread_time_of_ended;
	array_each (appointment, &watcher->appointments) {
		struct watch *watch = appointment->thread->watch;
		thread_time += excess(now, watch->base_time);
		if (forget) {
			if (watch->is_waiting)
				close_wait(appointment->thread, 0);
			watch->last_stack = 0;
		} else if (watch->is_waiting && !watch->is_announced) {
			log_open_wait(watcher->collector->log, &watch->wait);
			watch->is_announced = true;
		}
	}
	watcher->collector->totals[TOTAL_THREAD_TIME] = thread_time;
}
