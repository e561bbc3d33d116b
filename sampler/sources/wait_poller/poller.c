// Decides when to look at each thread: often while it is active, and ever more rarely while nothing changes.
#include <sys/resource.h>

#include "base/random.h"
#include "sampler/collector_state.h"
#include "sampler/sources/wait_poller/thread_waits.h"

#define LONGEST_INTERVAL (250 * MILLISECOND)
#define LONGEST_INTERVAL_FOR_RUNNER (10 * MILLISECOND)
#define MOST_SLACK (12 * MILLISECOND)
#define BUDGET_WINDOW (50 * MILLISECOND)

enum {
	// The budget, in reads of schedstat.
	EFFORT_PER_PERIOD = 24,
	// All waits of age A together are looked at this many times in a further A.
	IDLE_LOOKS = 1024,
	// The same for one thread that has been seen in no wait for A. Waking up is most of the cost of watching
	// it.
	LOOKS_AT_RUNNER = 32,
	DESCRIPTORS_FOR_OTHER_USES = 320,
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
	    .descriptors_left = (int)min_u64(excess(limit.rlim_cur, DESCRIPTORS_FOR_OTHER_USES) * 3 / 4, 1 << 20)};
}

void watcher_free(struct watcher *watcher)
{
	array_free(&watcher->appointments);
	array_free(&watcher->stacks[0]);
	array_free(&watcher->stacks[1]);
}

void watcher_add(struct watcher *watcher, struct thread *thread)
{
	struct watch *watch = thread->watch = must_new(struct watch);
	if (!task_has_schedstat())
		log_note(watcher->collector->log,
		         "this kernel keeps no schedstat, so time spent waiting for a CPU is estimated, "
		         "and some of it counts as blocked");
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
	watch->last_region = sample->region;
	if (!watch->first_sample && sample->time > watch->last_look)
		watch->first_sample = sample->time;
	if (watch->is_waiting && watch->first_sample)
		watcher->appointments.items[watch->appointment].due = 0;
}

void watcher_remove(struct watcher *watcher, struct thread *thread, uint64_t time, uint64_t cpu_time)
{
	struct watch *watch = thread->watch;
	watch_end(thread, time, cpu_time);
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

uint64_t watcher_step(struct watcher *watcher, uint64_t now)
{
	// An uneven pace cannot fall into step with periodic work.
	uint64_t tick = watcher->period * 3 / 4 + random_below(&watcher->random, watcher->period / 2),
	         next = UINT64_MAX;
	keep_to_budget(watcher, now);
	array_each (appointment, &watcher->appointments) {
		struct thread *thread = appointment->thread;
		// Looks that are nearly due come along, to save a wake-up.
		if (appointment->due <= now + appointment->slack) {
			bool is_there = !thread->process->is_executing && watch_look(watcher, thread);
			uint64_t interval = is_there ? interval_for(watcher, thread->watch, tick) : 10 * tick;
			appointment->due = now + interval;
			appointment->slack = min_u64(interval / 2, MOST_SLACK);
		}
		next = min_u64(next, appointment->due);
	}
	return next;
}

void watcher_look_at_all(struct watcher *watcher)
{
	array_each (appointment, &watcher->appointments)
		appointment->due = 0;
	watcher_step(watcher, clock_now());
}

void watcher_flush(struct watcher *watcher, uint64_t now, bool forget)
{
	uint64_t thread_time = watcher->thread_time_of_ended;
	array_each (appointment, &watcher->appointments) {
		struct watch *watch = appointment->thread->watch;
		thread_time += excess(now, watch->base_time);
		if (forget) {
			if (watch->is_waiting)
				watch_close_wait(appointment->thread, 0);
			watch->last_stack = watch->last_region = 0;
		} else if (watch->is_waiting && !watch->is_announced) {
			log_open_wait(watcher->collector->log, &watch->wait);
			watch->is_announced = true;
		}
	}
	watcher->collector->totals[TOTAL_THREAD_TIME] = thread_time;
}
