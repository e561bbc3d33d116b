// Samples pending awaits, each under the async calls that wait for it. Runtime readers list the tasks.
//
// An await is on no thread, so the log gets a made-up thread for each position in a process's list: a lane. An
// await goes into the lane of its outermost task, which is where a thread that blocks on that task points. If
// that lane is taken, as when a task awaits several at once, it goes into its own.
#include <inttypes.h>
#include <stdio.h>

#include "base/random.h"
#include "sampler/pipeline/state.h"
#include "sampler/sources/awaits/single_listing.h"

#define LONGEST_INTERVAL (10 * MILLISECOND)
// After a poll that is later than this and than its interval, when things changed would be a guess.
#define LONGEST_DELAY (100 * MILLISECOND)
// Each of these adds to the interval, which keeps the collector's share of a core to a few percent.
#define PAUSE_FOR_TASK (2 * MICROSECOND)
#define PAUSE_FOR_CHANGE (50 * MICROSECOND)

enum {
	DEEPEST_CHAIN = 256,
	PAUSE_PER_CPU_TIME = 40, // of a poll, where that gives a longer pause than those above
	POLLS_OF_UNCHANGED = 64, // in as long again as nothing has changed
	// An .mlpd log has a hit for each lane in each period.
	MOST_AWAITS_IN_MLPD = 64,
};

struct lane {
	struct log_thread logged; // its id is 0 until the log knows it
	uint64_t key;             // of the await that is open, or 0
	uint64_t claimed_at;      // the number of the poll
	struct log_sample wait;
	bool is_announced;
	char *name; // if it has its task's id
};

struct lanes {
	struct process *process;
	ARRAY(struct lane) list;
	size_t open_count;
};

// When the awaits that a poll finds to have ended, or to have begun, are taken to have done so.
struct change_times {
	uint64_t ended, began;
};

// The logical stack of an await, innermost first.
struct chain {
	ARRAY(uint64_t) addresses;
	uint32_t outermost; // a position
	enum walk_end end;
};

struct awaits {
	struct source source;
	async_tasks_t tasks;
	ARRAY(bool) has_callee;
	struct chain chain;
	struct thread no_thread; // for the pipeline, which interns stacks by thread
	uint64_t polls, last_poll, last_change, due, random;
	uint64_t pause, usual_pause; // that this poll has called for, and that polls do on average
	bool is_snapshot;
};

static void close_await(struct collector *collector, struct lanes *lanes, struct lane *lane, uint64_t time)
{
	if (!lane->key)
		return;
	lane->wait.thread = &lane->logged;
	lane->wait.weight = saturating_sub(time, lane->wait.time) / MICROSECOND * MICROSECOND;
	log_sample(collector->log, &lane->wait);
	collector->logged_since_flush++;
	lane->key = 0;
	lanes->open_count--;
}

static void follow_callers(struct chain *chain, const struct async_task *tasks, uint32_t position)
{
	size_t depth = 0;
	chain->addresses.count = 0;
	chain->outermost = position;
	chain->end = WALK_WHOLE;
	for (uint32_t at = position + 1; at && chain->end == WALK_WHOLE; at = tasks[at - 1].caller) {
		const struct async_task *task = &tasks[chain->outermost = at - 1];
		array_push(&chain->addresses, task->address);
		for (size_t i = 0; i < task->outer_frame_count; i++)
			array_push(&chain->addresses, task->outer_frames[i]);
		chain->end = task->is_cut || ++depth == DEEPEST_CHAIN ? WALK_FRAME_LIMIT
		             : task->is_incomplete                    ? WALK_NO_RULE
		                                                      : WALK_WHOLE;
	}
}

static uint32_t intern_stack(struct awaits *awaits, struct process *process, const struct chain *chain,
                             bool has_script_places)
{
	struct walk walk =
	    stacks_walk(process, &(struct observation){.listed_frames = (const uint8_t *)chain->addresses.items,
	                                               .listed_frame_count = chain->addresses.count});
	for (size_t i = 0; has_script_places && i < walk.count; i++)
		walk.frames[i] = (struct frame){0, chain->addresses.items[i]};
	walk.end = walk.end == WALK_WHOLE ? chain->end : walk.end;
	awaits->no_thread.process = process;
	awaits->no_thread.path.count = 0;
	return stacks_intern(&awaits->no_thread, &walk);
}

// In a recording, one task follows another in a lane, so only a snapshot names the task itself.
static void introduce(const struct awaits *awaits, const struct lanes *lanes, struct lane *lane, uint64_t time)
{
	struct process *process = lanes->process;
	const struct async_task *task = &awaits->tasks.items[lane - lanes->list.items];
	const char *kind = task->kind ? task->kind : "async task";
	if (awaits->is_snapshot && task->id && !lane->name)
		lane->name = must_format("%s %" PRIu64, kind, task->id);
	lane->logged = (struct log_thread){.id = ++process->collector->last_thread_id,
	                                   .process = process->id,
	                                   .tid = party_of_task(process, (uint32_t)(lane - lanes->list.items)).tid,
	                                   .begin = time,
	                                   .name = lane->name ? lane->name : (char *)kind};
	log_thread(process->collector->log, &lane->logged);
}

static bool has_room(struct collector *collector, const struct lanes *lanes)
{
	if (collector->setup.dialect != DIALECT_MLPD || lanes->open_count < MOST_AWAITS_IN_MLPD)
		return true;
	log_note(collector->log, "only 64 pending awaits at a time are in this .mlpd log; a .sonde log has all");
	return false;
}

static bool blocks_a_thread(const struct process *process, uint32_t position)
{
	uint32_t tid = party_of_task(process, position).tid;
	map_each (entry, &process->threads) {
		const struct wait_cause *cause = ((const struct thread *)entry->value)->wait;
		if (cause && cause->wait.other.tid == tid)
			return true;
	}
	return false;
}

// For a task that awaits no other task of the list. One that runs counts only while something waits for it.
static void take_innermost(struct awaits *awaits, struct lanes *lanes, uint32_t position,
                           struct change_times times)
{
	struct process *process = lanes->process;
	struct collector *collector = process->collector;
	const struct async_task *tasks = awaits->tasks.items, *task = &tasks[position];
	if (task->is_running && !task->caller && !blocks_a_thread(process, position))
		return;
	struct chain *chain = &awaits->chain;
	follow_callers(chain, tasks, position);
	struct lane *lane = &lanes->list.items[chain->outermost];
	lane = lane->claimed_at == awaits->polls ? &lanes->list.items[position] : lane;
	lane->claimed_at = awaits->polls;
	awaits->pause += chain->addresses.count * PAUSE_FOR_TASK / 8;
	uint64_t key =
	    map_key_of_bytes(chain->addresses.items, chain->addresses.count * sizeof(uint64_t), task->turn).key | 1;
	if (key == lane->key)
		return;
	close_await(collector, lanes, lane, times.ended);
	// The notice of its code may still be on its way.
	if (!has_room(collector, lanes) ||
	    (!task->has_script_places && !space_find(&process->space, task->address)))
		return;
	if (!lane->logged.id)
		introduce(awaits, lanes, lane, times.began);
	struct log_wait wait = {WAIT_AWAIT, .object = OBJECT_AWAITED, .name = task->awaited};
	snprintf(wait.call, sizeof wait.call, "%s", task->reason ? task->reason : "");
	if (task->is_running)
		wait = (struct log_wait){WAIT_AWAIT, .object = OBJECT_TASK, .name = "that is running",
		                         .other = party_of_thread(RELATION_AWAITED, task->runner)};
	lane->wait = (struct log_sample){NULL, intern_stack(awaits, process, chain, task->has_script_places),
	                                 STATE_BLOCKED, log_wait(collector->log, &wait), times.began};
	lane->key = key;
	lane->is_announced = false;
	lanes->open_count++;
	awaits->pause += PAUSE_FOR_CHANGE;
	awaits->last_change = times.began;
}

// Returns whether the process has async code.
static bool poll_process(struct awaits *awaits, struct process *process, struct change_times times)
{
	struct collector *collector = process->collector;
	async_tasks_t *tasks = &awaits->tasks;
	struct lanes *lanes = process->of_source[awaits->source.slot];
	tasks->count = 0;
	for (size_t i = 0; collector->runtime_readers[i] && !tasks->count; i++)
		if (collector->runtime_readers[i]->list_tasks)
			collector->runtime_readers[i]->list_tasks(&process->of_runtime[i], process, tasks);
	if (!lanes && !tasks->count)
		return false;
	if (!lanes)
		lanes = process->of_source[awaits->source.slot] = must_memdup(&(struct lanes){process}, sizeof *lanes);
	while (lanes->list.count < tasks->count)
		array_push(&lanes->list, {0});
	bool *has_callee = memset(array_reserve(&awaits->has_callee, tasks->count + 1), 0, tasks->count + 1);
	array_each (task, tasks)
		has_callee[task->caller] = true;
	for (uint32_t i = 0; i < tasks->count; i++)
		if (tasks->items[i].address && !has_callee[i + 1])
			take_innermost(awaits, lanes, i, times);
	array_each (lane, &lanes->list)
		if (lane->claimed_at != awaits->polls)
			close_await(collector, lanes, lane, times.ended);
	awaits->pause += tasks->count * PAUSE_FOR_TASK;
	return true;
}

static bool is_polling(const struct collector *collector)
{
	return collector->options.mode == MODE_WALL && !collector->pauses.is_paused;
}

static uint64_t poll_tasks(struct source *source, uint64_t now)
{
	struct awaits *awaits = (struct awaits *)source;
	if (!is_polling(source->collector))
		return UINT64_MAX;
	if (now < awaits->due)
		return awaits->due;
	// What has changed since the last poll did so halfway, on average.
	uint64_t halfway = awaits->last_poll ? now - (now - awaits->last_poll) / 2 : now;
	uint64_t delay = max_u64(LONGEST_DELAY, saturating_sub(awaits->due, awaits->last_poll));
	bool is_late = awaits->last_poll && now > max_u64(awaits->due, awaits->last_poll) + delay;
	struct change_times times = {is_late ? awaits->last_poll : halfway, is_late ? now : halfway};
	bool has_tasks = false;
	awaits->polls++;
	awaits->pause = 0;
	// Reading this clock is a system call, which a program without tasks is spared.
	uint64_t cpu_time = awaits->due ? clock_read(CLOCK_THREAD_CPUTIME_ID) : 0;
	array_each (process, &source->collector->processes)
		has_tasks |= poll_process(awaits, *process, times);
	uint64_t earned = cpu_time ? (clock_read(CLOCK_THREAD_CPUTIME_ID) - cpu_time) * PAUSE_PER_CPU_TIME : 0;
	if (is_late && awaits->last_change == now)
		log_note(source->collector->log,
		         "the collector was held up for over 0.1 s, so the awaits of that time are missing");
	awaits->last_poll = now;
	awaits->usual_pause = (7 * awaits->usual_pause + max_u64(awaits->pause, earned)) / 8;
	// After a very costly poll, the average would take too many more to catch up.
	awaits->usual_pause = max_u64(awaits->usual_pause, saturating_sub(earned / 2, LONGEST_INTERVAL));
	uint64_t relaxed = min_u64((now - awaits->last_change) / POLLS_OF_UNCHANGED, LONGEST_INTERVAL);
	uint64_t interval =
	    max_u64(max_u64(options_period(&source->collector->options), relaxed), awaits->usual_pause);
	// An uneven pace cannot fall into step with periodic work.
	interval = interval * 3 / 4 + random_below(&awaits->random, interval / 2);
	// Until there are tasks, this needs no wake-up of its own.
	awaits->due = has_tasks ? now + interval : 0;
	return has_tasks ? awaits->due : UINT64_MAX;
}

static void close_all(struct source *source, uint64_t time)
{
	array_each (process, &source->collector->processes) {
		struct lanes *lanes = (*process)->of_source[source->slot];
		for (size_t i = 0; lanes && i < lanes->list.count; i++)
			close_await(source->collector, lanes, &lanes->list.items[i], time);
	}
	// The next poll takes up from here what is still pending.
	((struct awaits *)source)->last_poll = ((struct awaits *)source)->due = 0;
}

static void before_flush(struct source *source, uint64_t now, bool forgets_ids)
{
	if (forgets_ids)
		close_all(source, now);
	array_each (process, &source->collector->processes) {
		const struct lanes *lanes = (*process)->of_source[source->slot];
		for (size_t i = 0; lanes && i < lanes->list.count; i++) {
			struct lane *lane = &lanes->list.items[i];
			lane->wait.thread = &lane->logged;
			if (lane->key && !lane->is_announced)
				log_open_wait(source->collector->log, &lane->wait);
			lane->is_announced = true;
		}
	}
}

static void log_began(struct source *source)
{
	array_each (process, &source->collector->processes) {
		const struct lanes *lanes = (*process)->of_source[source->slot];
		for (size_t i = 0; lanes && i < lanes->list.count; i++)
			lanes->list.items[i].logged.id = 0;
	}
}

static void process_ended(struct source *source, struct process *process)
{
	struct lanes *lanes = process->of_source[source->slot];
	if (!lanes)
		return;
	const struct awaits *awaits = (struct awaits *)source;
	// Where polls are rare, the last one also stands for the time since.
	uint64_t time =
	    max_u64(awaits->last_poll, saturating_sub(min_u64(clock_now(), awaits->due), 2 * LONGEST_INTERVAL));
	array_each (lane, &lanes->list) {
		close_await(source->collector, lanes, lane, time);
		if (lane->logged.id)
			log_thread_end(source->collector->log, &lane->logged, time);
		free(lane->name);
	}
	array_free(&lanes->list);
	free(lanes);
	process->of_source[source->slot] = NULL;
}

static bool start(struct source *source)
{
	((struct awaits *)source)->random = clock_now();
	return true;
}

static void finish(struct source *source, UNUSED uint64_t now)
{
	struct awaits *awaits = (struct awaits *)source;
	array_free(&awaits->tasks);
	array_free(&awaits->has_callee);
	array_free(&awaits->chain.addresses);
	array_free(&awaits->no_thread.path);
}

const struct source_operations awaits_source = {sizeof(struct awaits), start, .poll = poll_tasks,
                                                .finish = finish,
                                                .on = {.process_ended = process_ended,
                                                       .sampling_changed = close_all,
                                                       .before_flush = before_flush,
                                                       .log_began = log_began}};

void awaits_log_once(struct process *process)
{
	uint64_t time = process->collector->start;
	array_each (source, &process->collector->sources) {
		if ((*source)->operations != &awaits_source)
			continue;
		struct awaits *awaits = (struct awaits *)*source;
		awaits->is_snapshot = true;
		awaits->polls++;
		poll_process(awaits, process, (struct change_times){time, time});
		close_all(*source, time + MILLISECOND);
		awaits->last_poll = time + MILLISECOND;
	}
}
