// Accounts for the time that threads spend off the CPU, without ever waking one. It polls a thread often while
// it is active, and ever more rarely while nothing changes.
#include <sys/resource.h>

#include "base/random.h"
#include "sampler/sources/wait_poller/thread_waits.h"

#define LONGEST_INTERVAL_WHILE_RUNNING (50 * MILLISECOND)
#define MOST_SLACK (12 * MILLISECOND)
#define BUDGET_WINDOW (50 * MILLISECOND)

enum {
	// The budget, in reads of schedstat.
	EFFORT_PER_PERIOD = 24,
	// All waits of age A together are polled this many times in a further A.
	IDLE_POLLS = 1024,
	// The same for one thread that has been seen in no wait for A. Waking up is most of the cost of polling
	// it.
	POLLS_OF_RUNNING = 32,
	DESCRIPTORS_FOR_OTHER_USES = 320,
};

static bool start(struct source *source)
{
	struct poller *poller = (struct poller *)source;
	struct rlimit limit = {0};
	getrlimit(RLIMIT_NOFILE, &limit);
	poller->period = options_period(&source->collector->options);
	poller->random = clock_now();
	poller->stretch = 100;
	poller->causes = causes_create(source->collector);
	poller->descriptors_left =
	    (int)min_u64(saturating_sub(limit.rlim_cur, DESCRIPTORS_FOR_OTHER_USES) * 3 / 4, 1 << 20);
	return true;
}

static void finish(struct source *source, UNUSED uint64_t now)
{
	struct poller *poller = (struct poller *)source;
	causes_free(poller->causes);
	map_free_with_values(&poller->idle_threads);
	array_free(&poller->next_polls);
	array_free(&poller->stacks[0]);
	array_free(&poller->stacks[1]);
}

static bool is_polling(const struct collector *collector)
{
	return collector->options.mode == MODE_WALL && !collector->pauses.is_paused;
}

static struct thread_waits *add_thread(struct poller *poller, struct thread *thread)
{
	struct thread_waits *waits = thread->of_source[poller->source.slot] = must_new(struct thread_waits);
	if (!task_has_schedstat())
		log_note(poller->source.collector->log,
		         "this kernel keeps no schedstat, so time spent waiting for a CPU is estimated, "
		         "and some of it counts as blocked");
	if (thread->process->channel)
		thread->process->channel->wants_wakers = true;
	waits->poller = poller;
	waits->thread = thread;
	waits->index = poller->next_polls.count;
	waits->files = (struct task_files){thread->process->pid, thread->task, -1, -1};
	waits->changed = thread->logged.begin;
	array_push(&poller->next_polls, {0, 0, waits, thread->process});
	return waits;
}

static void thread_began(struct source *source, struct thread *thread, uint64_t time, uint64_t cpu_time)
{
	struct thread_waits *waits = thread->of_source[source->slot];
	// Most are idle workers, and /proc shows neither a stack nor a call for them.
	if (thread->process->is_kernel_thread && is_polling(source->collector))
		log_note(source->collector->log, "the kernel's own threads have only their time on the CPU");
	else if (!waits && is_polling(source->collector))
		waits = add_thread((struct poller *)source, thread);
	if (!waits || waits->has_base)
		return;
	waits->base_time = waits->last_poll = time;
	waits->base.running = waits->last.running = cpu_time;
}

static void thread_sampled(struct source *source, struct thread *thread, const struct log_sample *sample)
{
	struct thread_waits *waits = thread->of_source[source->slot];
	if (thread->process->is_kernel_thread && is_polling(source->collector))
		((struct poller *)source)->thread_time_of_ended += sample->weight;
	if (!waits)
		return;
	waits->last_stack = sample->stack;
	waits->last_region = sample->region;
	if (!waits->first_sample && sample->time > waits->last_poll)
		waits->first_sample = sample->time;
	if (waits->is_waiting && waits->first_sample) {
		((struct poller *)source)->next_polls.items[waits->index].due = 0;
		waits->is_idle = false;
	}
}

static void thread_ended(struct source *source, struct thread *thread, uint64_t time, uint64_t cpu_time)
{
	struct poller *poller = (struct poller *)source;
	struct thread_waits *waits = thread->of_source[source->slot];
	if (!waits)
		return;
	waits_end(poller, waits, time, cpu_time);
	poller->thread_time_of_ended += saturating_sub(time, waits->base_time);

	array_remove(&poller->next_polls, waits->index);
	if (waits->index < poller->next_polls.count)
		poller->next_polls.items[waits->index].waits->index = waits->index;
	task_close(&waits->files, &poller->descriptors_left);
	free(waits);
	thread->of_source[source->slot] = NULL;
}

static void drain_process(struct source *source, struct process *process, bool is_gone)
{
	struct poller *poller = (struct poller *)source;
	if (!is_gone || !process->channel)
		return;
	array_each (next_poll, &poller->next_polls) {
		struct thread_waits *waits = next_poll->waits;
		if (waits->is_waiting)
			causes_take_waker(poller->causes, waits->thread, &waits->cause);
	}
}

static void process_ended(struct source *source, struct process *process)
{
	idle_threads_forget((struct poller *)source, process);
}

static void sampling_changed(struct source *source, uint64_t time)
{
	struct collector *collector = source->collector;
	if (is_polling(collector))
		((struct poller *)source)->period = options_period(&collector->options);
	array_each (process, &collector->processes) {
		map_each (entry, &(*process)->threads) {
			struct thread *thread = (struct thread *)entry->value;
			if (!is_polling(collector))
				thread_ended(source, thread, time, 0);
			else if (!thread->of_source[source->slot])
				thread_began(source, thread, time, 0);
		}
	}
}

// Many busy threads make the polls rarer instead of costlier. Their weights grow to match.
static void keep_to_budget(struct poller *poller, uint64_t now)
{
	enum { LARGEST_STRETCH = 100000 };
	uint64_t window = now - poller->window_start;
	if (window < BUDGET_WINDOW)
		return;
	uint64_t allowed = EFFORT_PER_PERIOD * window / min_u64(poller->period, MILLISECOND);
	uint64_t wanted = poller->stretch * poller->effort / allowed;
	poller->stretch = min_u64(max_u64((poller->stretch + wanted) / 2, 100), LARGEST_STRETCH);
	poller->window_start = now;
	poller->effort = 0;
}

static uint64_t interval_for(const struct poller *poller, const struct thread_waits *waits, uint64_t tick)
{
	uint64_t age = waits->last_poll - waits->changed;
	uint64_t relaxed = waits->is_waiting ? age * min_u64(poller->next_polls.count, IDLE_POLLS) / IDLE_POLLS
	                                     : min_u64(age / POLLS_OF_RUNNING, LONGEST_INTERVAL_WHILE_RUNNING) *
	                                           tick / poller->period;
	return min_u64(max_u64(relaxed, tick * poller->stretch / 100), max_u64(LONGEST_INTERVAL, tick));
}

static uint64_t poll_threads(struct source *source, uint64_t now)
{
	struct poller *poller = (struct poller *)source;
	if (!is_polling(source->collector))
		return source->collector->options.mode == MODE_WALL ? now + poller->period : UINT64_MAX;
	// An uneven pace cannot fall into step with periodic work.
	uint64_t tick = poller->period * 3 / 4 + random_below(&poller->random, poller->period / 2),
	         next = UINT64_MAX;
	keep_to_budget(poller, now);
	causes_begin_round(poller->causes);
	array_each (process, &source->collector->processes)
		next = min_u64(next, idle_threads_watch(poller, *process, now));
	array_each (next_poll, &poller->next_polls) {
		struct thread_waits *waits = next_poll->waits;
		// Polls that are nearly due come along, to save a wake-up.
		if (next_poll->due <= now + next_poll->slack && waits->is_idle && waits->is_waiting)
			idle_threads_poll(poller, waits->thread->process, now);
		if (next_poll->due <= now + next_poll->slack) {
			bool is_there = !waits->thread->process->is_executing && waits_poll(poller, waits);
			uint64_t interval = is_there ? interval_for(poller, waits, tick) : 10 * tick;
			waits->is_idle = waits->is_waiting && interval >= LONGEST_INTERVAL;
			next_poll->due = now + interval;
			next_poll->running = waits->last.running;
			next_poll->wait_interval = waits->is_waiting ? interval : 0;
			next_poll->slack = min_u64(interval / 2, MOST_SLACK);
		}
	}
	array_each (next_poll, &poller->next_polls)
		next = min_u64(next, next_poll->due);
	return next;
}

static void log_ending(struct source *source, bool is_last)
{
	if (is_last)
		return;
	array_each (next_poll, &((struct poller *)source)->next_polls) {
		next_poll->due = 0;
		next_poll->waits->is_idle = false;
	}
	poll_threads(source, clock_now());
}

// Tells the log of the waits that go on, or ends them if their ids are about to be void.
static void before_flush(struct source *source, uint64_t now, bool forgets_ids)
{
	struct poller *poller = (struct poller *)source;
	uint64_t thread_time = poller->thread_time_of_ended;
	array_each (next_poll, &poller->next_polls) {
		struct thread_waits *waits = next_poll->waits;
		thread_time += saturating_sub(now, waits->base_time);
		if (forgets_ids) {
			if (waits->is_waiting)
				waits_cut_short(waits);
			waits->last_stack = waits->last_region = 0;
		} else if (waits->is_waiting) {
			waits_announce(waits);
		}
	}
	source->collector->totals[TOTAL_THREAD_TIME] = thread_time;
}

const struct source_operations wait_poller_source = {sizeof(struct poller),
                                                     start,
                                                     drain_process,
                                                     .poll = poll_threads,
                                                     .finish = finish,
                                                     .on = {.process_ended = process_ended,
                                                            .thread_began = thread_began,
                                                            .thread_sampled = thread_sampled,
                                                            .thread_ended = thread_ended,
                                                            .sampling_changed = sampling_changed,
                                                            .before_flush = before_flush,
                                                            .log_ending = log_ending}};
