// Opens the events of the threads that are followed. A buffer can only be shared by the events of one CPU, so
// each thread has a group for each CPU, which its children inherit.
#include "sampler/sources/perf_ring/perf_ring.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/random.h"
#include "base/system/clock.h"
#include "base/system/proc.h"
#include "pmu/events/event.h"

struct followed_thread {
	ARRAY(int) events;           // one group after the other
	struct clock_family *clocks; // NULL unless the period varies
	int anchor;                  // 0 for none; see open_anchor
	int tid;
	bool awaits_exec;
	uint64_t enabled_when_asked; // the time of its events, when that was last wanted
};

struct ring {
	struct event_group group;
	uint64_t most_samples;
	struct buffers *buffers;
	ARRAY(struct followed_thread) threads;
	struct map sets;           // by the ids of the events
	ARRAY(uint64_t) closed[2]; // ids that are still in there: since the last take, and before it
	uint64_t last_set;
	size_t count_after_sweep;
	bool follows_cpus;
	struct ring_totals of_ended;
	struct periods periods;
};

struct event_group ring_clock(uint64_t period, bool sees_kernel)
{
	return (struct event_group){
	    .count = 1,
	    .period = period,
	    .kinds.count = 1,
	    .codes = {
	        {.type = PERF_TYPE_SOFTWARE, .config = PERF_COUNT_SW_TASK_CLOCK, .excludes_kernel = !sees_kernel}}};
}

struct ring *ring_create(const struct event_group *group, bool varies_period, uint64_t most_samples)
{
	struct ring *ring = must_new(struct ring);
	*ring = (struct ring){.group = *group,
	                      .most_samples = most_samples,
	                      .periods = {varies_period ? group->period : 0, clock_now() * GOLDEN_STEP}};
	return ring;
}

const struct event_group *ring_group(const struct ring *ring)
{
	return &ring->group;
}

struct periods *ring_periods(struct ring *ring)
{
	return ring->periods.asked ? &ring->periods : NULL;
}

static uint64_t id_of(int event)
{
	uint64_t id = 0;
	ioctl(event, PERF_EVENT_IOC_ID, &id);
	return id;
}

uint64_t ring_set_of(const struct ring *ring, uint64_t event_id)
{
	return map_get(&ring->sets, event_id, 0);
}

// The records of events that `have_served` still count. Those of a failed attempt do not.
static void close_events(struct ring *ring, struct followed_thread *thread, bool have_served)
{
	if (thread->clocks)
		periods_remove(&ring->periods, thread->clocks);
	if (thread->anchor)
		close(thread->anchor);
	array_each (event, &thread->events) {
		if (have_served)
			array_push(&ring->closed[0], id_of(*event));
		else
			map_remove(&ring->sets, id_of(*event), 0);
		close(*event);
	}
	array_free(&thread->events);
}

void ring_free(struct ring *ring)
{
	array_each (thread, &ring->threads)
		close_events(ring, thread, false);
	array_free(&ring->threads);
	array_free(&ring->closed[0]);
	array_free(&ring->closed[1]);
	map_free(&ring->sets);
	periods_free(&ring->periods);
	if (ring->buffers)
		buffers_close(ring->buffers);
	free(ring);
}

static int open_on_cpu(struct ring *ring, struct event_target target, uint64_t period,
                       struct followed_thread *thread)
{
	struct perf_event_attr attributes = ring_record_attributes(&ring->group);
	attributes.disabled = 1;
	attributes.inherit = !ring->follows_cpus;
	// Many PMUs cannot leave the idle task out, whose samples are then dropped for having no process.
	attributes.exclude_idle = ring->follows_cpus && event_is_clock(&ring->group.codes[0]);
	attributes.enable_on_exec = thread->awaits_exec;
	attributes.sample_period = period ? period : attributes.sample_period;
	int events[MOST_GROUPED_EVENTS], failure = ENOENT;
	// The PMU of another kind of core disowns the CPU.
	for (target.kind = 0; target.kind < ring->group.kinds.count && failure == ENOENT; target.kind++)
		failure = event_group_open(&ring->group, &attributes, target, events);
	bool is_offline = failure == ENODEV && ring->follows_cpus;
	if (failure)
		return is_offline || (failure == ENOENT && ring->group.kinds.pmu_type[0]) ? 0 : failure;
	for (size_t i = 0; i < ring->group.count; i++)
		array_push(&thread->events, events[i]);
	map_put(&ring->sets, id_of(events[0]), 0, ring->last_set);
	if (ioctl(events[0], PERF_EVENT_IOC_SET_OUTPUT, buffers_event_of(ring->buffers, (size_t)target.cpu)) ||
	    (!thread->awaits_exec && ioctl(events[0], PERF_EVENT_IOC_ENABLE, 0)))
		return errno;
	return 0;
}

// To make a context switch cheap, the kernel swaps the events of two threads that have inherited all the same
// ones. An event's period cannot be changed once it has ended with a brief thread in that way. One event that
// is not inherited prevents the swaps.
static int open_anchor(int tid)
{
	int event;
	struct perf_event_attr attributes = {.disabled = 1};
	return event_group_open(&nothing_counted, &attributes, (struct event_target){tid, -1, 0}, &event) ? 0
	                                                                                                  : event;
}

static int follow_target(struct ring *ring, struct event_target target, bool from_exec)
{
	struct followed_thread thread = {.tid = target.tid, .awaits_exec = from_exec};
	uint64_t period = ring_periods(ring) ? periods_draw(&ring->periods) : 0;
	int failure = 0;
	if (!ring->buffers && !(ring->buffers = buffers_open(&ring->group, ring->most_samples, &failure)))
		return failure;
	ring->last_set++;
	for (target.cpu = 0; (size_t)target.cpu < buffers_cpu_count(ring->buffers) && !failure; target.cpu++)
		if (buffers_event_of(ring->buffers, (size_t)target.cpu) >= 0)
			failure = open_on_cpu(ring, target, period, &thread);
	if (ring->periods.has_seen_brief_threads && !failure)
		thread.anchor = open_anchor(target.tid);
	if (period && !failure)
		thread.clocks = periods_add(&ring->periods, thread.events.items, thread.events.count, period);
	if (failure || !thread.events.count)
		close_events(ring, &thread, false);
	else
		array_push(&ring->threads, thread);
	return failure;
}

static void let_go(struct ring *ring, size_t index)
{
	close_events(ring, &ring->threads.items[index], true);
	array_remove(&ring->threads, index);
}

static void undo_since(struct ring *ring, size_t count)
{
	while (ring->threads.count > count)
		close_events(ring, &ring->threads.items[--ring->threads.count], false);
}

// A thread may be started by one that is not yet followed, so the list is read until nothing is new. One that
// has inherited its events then has two sets, of which the collector heeds one.
static int follow_threads(struct ring *ring, int pid, bool from_exec)
{
	enum { MOST_ROUNDS = 4 };
	struct map known = {0};
	size_t followed = ring->threads.count, before = SIZE_MAX;
	int failure = 0;
	for (int round = 0; round < MOST_ROUNDS && !failure && known.count != before; round++) {
		struct map present = {0};
		before = known.count;
		list_threads(pid, 0, &present);
		map_each (entry, &present) {
			if (failure || map_get(&known, entry->key, 0))
				continue;
			map_put(&known, entry->key, 0, 1);
			failure = follow_target(ring, (struct event_target){(int)entry->key}, from_exec);
			failure = failure == ESRCH ? 0 : failure;
		}
		map_free(&present);
	}
	map_free(&known);
	if (failure)
		undo_since(ring, followed);
	return failure ? failure : ring->threads.count == followed ? ESRCH : 0;
}

static bool explain(const struct ring *ring, int failure, struct error *error)
{
	if (failure == ENOMEM)
		return fail(error, "there is no locked memory left for perf's buffers; raise ulimit -l");
	if (failure == EINVAL && ring->group.count > 1)
		return fail(error, "before Linux 6.12, the ring engine cannot read several events; name only one");
	return !failure || event_target_fail(failure, error);
}

bool ring_follow(struct ring *ring, int pid, bool from_exec, struct error *error)
{
	return ring->follows_cpus || explain(ring, follow_threads(ring, pid, from_exec), error);
}

static bool has_ended(const struct followed_thread *thread)
{
	struct pollfd leader = {thread->events.items[0], 0, 0};
	return poll(&leader, 1, 0) > 0 && (leader.revents & POLLHUP);
}

// The group of each CPU is enabled whenever the thread runs, and running only when it does so there.
static void add_totals(const struct ring *ring, const struct followed_thread *thread,
                       struct ring_totals *totals)
{
	uint64_t enabled = 0;
	for (size_t i = 0; i < thread->events.count; i += ring->group.count) {
		struct group_counts counts;
		if (read(thread->events.items[i], &counts, sizeof counts) <= 0)
			continue;
		totals->counted += counts.values[0];
		totals->running += counts.running;
		enabled = max_u64(enabled, counts.enabled);
	}
	totals->enabled += enabled;
}

static uint64_t time_enabled(const struct ring *ring, const struct followed_thread *thread)
{
	struct ring_totals totals = {0};
	add_totals(ring, thread, &totals);
	return totals.enabled;
}

bool ring_follow_thread(struct ring *ring, int tid, bool from_exec, struct error *error)
{
	array_each (thread, &ring->threads) {
		if (thread->tid == tid && thread->awaits_exec == from_exec && !has_ended(thread)) {
			thread->enabled_when_asked = time_enabled(ring, thread);
			return true;
		}
	}
	return explain(ring, follow_target(ring, (struct event_target){tid}, from_exec), error);
}

int ring_follow_cpus(struct ring *ring, const char *cgroup)
{
	struct event_group of_threads = ring->group;
	int folder = cgroup ? open(cgroup, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
	if (cgroup && folder < 0)
		return errno;
	if (event_is_clock(&ring->group.codes[0]))
		ring->group.codes[0].config = PERF_COUNT_SW_CPU_CLOCK;
	ring->follows_cpus = true;
	int failure = follow_target(ring, (struct event_target){folder, .is_cgroup = cgroup != NULL}, false);
	if (folder >= 0)
		close(folder);
	if (failure) {
		ring->follows_cpus = false;
		ring->group = of_threads;
	}
	ring->periods.is_of_cpus = !failure;
	return failure;
}

bool ring_follows_cpus(const struct ring *ring)
{
	return ring->follows_cpus;
}

void ring_follow_afresh(struct ring *ring, const ids_t *pids, const ids_t *tids)
{
	size_t before = ring->threads.count;
	int failure = 0;
	for (size_t i = 0; i < pids->count + tids->count && (!failure || failure == ESRCH); i++)
		failure = i < pids->count
		              ? follow_threads(ring, pids->items[i], false)
		              : follow_target(ring, (struct event_target){tids->items[i - pids->count]}, false);
	if (failure && failure != ESRCH) {
		undo_since(ring, before);
		return;
	}
	for (size_t i = before; i > 0; i--) {
		const struct followed_thread *old = &ring->threads.items[i - 1];
		if (!old->awaits_exec || time_enabled(ring, old) != old->enabled_when_asked || has_ended(old))
			let_go(ring, i - 1);
	}
}

struct buffer_drops ring_take(struct ring *ring, ring_records_t *records)
{
	__auto_type done = ring->closed[1];
	array_each (id, &done)
		map_remove(&ring->sets, *id, 0);
	done.count = 0;
	ring->closed[1] = ring->closed[0];
	ring->closed[0] = done;
	return ring->buffers ? buffers_take(ring->buffers, records) : (struct buffer_drops){0};
}

void ring_sweep(struct ring *ring)
{
	for (size_t i = ring->threads.count > ring->count_after_sweep ? ring->threads.count : 0; i > 0; i--) {
		if (has_ended(&ring->threads.items[i - 1])) {
			add_totals(ring, &ring->threads.items[i - 1], &ring->of_ended);
			let_go(ring, i - 1);
		}
	}
	ring->count_after_sweep = ring->threads.count;
}

struct ring_totals ring_totals(const struct ring *ring)
{
	struct ring_totals totals = ring->of_ended;
	array_each (thread, &ring->threads)
		add_totals(ring, thread, &totals);
	return totals;
}
