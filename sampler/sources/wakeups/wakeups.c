// Who wakes whom, from the kernel's sched_waking tracepoint, for the processes that have no agent to tell. It
// needs root and tracefs. Each wake-up on the machine then costs a little, so where they are very frequent, the
// tracepoint is on for only a part of the time.
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "pmu/cpus.h"
#include "pmu/events/event_lists.h"
#include "sampler/pipeline/state.h"

#define TRACEPOINT "sched:sched_waking"
#define BUDGET_WINDOW (200 * MILLISECOND)
enum {
	BUFFER_SIZE = 256 << 10,
	WAKEUPS_IN_WINDOW_PER_CPU = 4000,
	IN_HARD_INTERRUPT = 0x08,
	IN_SOFT_INTERRUPT = 0x10
};

struct wakeup_record {
	struct perf_event_header header;
	uint32_t pid, tid;
	uint64_t time;
	uint32_t raw_size;
	uint8_t raw[100];
};

struct cpu_buffer {
	int event;
	struct perf_event_mmap_page *control;
};

struct wakeups {
	struct source source;
	bool has_tried, is_off;
	int flags_offset, waker_offset, woken_offset; // in the raw record
	ARRAY(struct cpu_buffer) buffers;
	struct map threads; // by their id in /proc
	uint64_t window_start, count_in_window;
};

static bool start(struct source *source)
{
	const struct collector *collector = source->collector;
	return collector->options.mode == MODE_WALL && collector->setup.ring && !collector->setup.in_process;
}

static void open_buffers(struct wakeups *self)
{
	struct event_code code;
	self->has_tried = true;
	self->flags_offset = tracepoint_field_offset(TRACEPOINT, "unsigned char common_flags");
	self->waker_offset = tracepoint_field_offset(TRACEPOINT, "int common_pid");
	self->woken_offset = tracepoint_field_offset(TRACEPOINT, "pid_t pid");
	if (self->flags_offset < 0 || self->waker_offset < 0 || self->woken_offset < 0 ||
	    !tracepoint_find(TRACEPOINT, &code))
		return;
	struct perf_event_attr attributes = {PERF_TYPE_TRACEPOINT,
	                                     sizeof attributes,
	                                     code.config,
	                                     .sample_period = 1,
	                                     .sample_type = PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_RAW,
	                                     .use_clockid = true,
	                                     .clockid = CLOCK_MONOTONIC};
	cpus_t cpus = cpus_listed_in(PRESENT_CPUS_FILE);
	array_each (cpu, &cpus) {
		int event = (int)syscall(SYS_perf_event_open, &attributes, -1, *cpu, -1, PERF_FLAG_FD_CLOEXEC);
		void *control = event < 0 ? MAP_FAILED
		                          : mmap(NULL, BUFFER_SIZE + (size_t)getpagesize(), PROT_READ | PROT_WRITE,
		                                 MAP_SHARED, event, 0);
		if (control != MAP_FAILED)
			array_push(&self->buffers, {event, control});
		else if (event >= 0)
			close(event);
	}
	array_free(&cpus);
}

static uint32_t raw_field(const struct wakeup_record *record, int offset, size_t size)
{
	uint32_t value = 0;
	if ((size_t)offset + size <= min_u64(record->raw_size, sizeof record->raw))
		memcpy(&value, record->raw + offset, size);
	return value;
}

// An interrupt merely happens to land on a thread. The raw ids are ours only in the first pid namespace.
static void take_record(struct wakeups *self, const struct wakeup_record *record)
{
	uint32_t flags = raw_field(record, self->flags_offset, 1);
	struct thread *woken = map_get_pointer(&self->threads, raw_field(record, self->woken_offset, 4), 0);
	// The ring may not have told of a new thread yet.
	const struct thread *thread = map_get_pointer(&self->threads, record->tid, 0);
	struct wait_party waker = {RELATION_WAKER, record->pid, thread ? thread->logged.tid : record->tid};
	bool is_recorded = collector_find_process(self->source.collector, (int)record->pid);
	if (!woken || !is_recorded || !woken->wait || (flags & IN_HARD_INTERRUPT) ||
	    raw_field(record, self->waker_offset, 4) != record->tid)
		return;
	// The CPUs' buffers are read one after another, and the wait was ended by the earliest.
	if (record->time >= woken->wait->began &&
	    (woken->wakeup.time < woken->wait->began || record->time < woken->wakeup.time))
		woken->wakeup = (struct wakeup){record->time, waker, flags & IN_SOFT_INTERRUPT};
}

static void copy_from_buffer(const struct cpu_buffer *buffer, uint64_t position, void *to, size_t size)
{
	const uint8_t *data = (const uint8_t *)buffer->control + getpagesize();
	size_t start = position % BUFFER_SIZE, first = min_u64(size, BUFFER_SIZE - start);
	memcpy(to, data + start, first);
	memcpy((uint8_t *)to + first, data, size - first);
}

static void keep_to_budget(struct wakeups *self, uint64_t now)
{
	if (now - self->window_start >= BUDGET_WINDOW) {
		self->window_start = now;
		self->count_in_window = 0;
	}
	bool is_off = self->count_in_window > WAKEUPS_IN_WINDOW_PER_CPU * self->buffers.count ||
	              self->source.collector->pauses.is_paused;
	if (is_off != self->is_off)
		array_each (buffer, &self->buffers)
			ioctl(buffer->event, is_off ? PERF_EVENT_IOC_DISABLE : PERF_EVENT_IOC_ENABLE, 0);
	self->is_off = is_off;
}

static void drain(struct source *source, UNUSED uint64_t until)
{
	struct wakeups *self = (struct wakeups *)source;
	array_each (buffer, &self->buffers) {
		struct wakeup_record record;
		uint64_t head = __atomic_load_n(&buffer->control->data_head, __ATOMIC_ACQUIRE);
		for (uint64_t at = buffer->control->data_tail; at < head;
		     at += record.header.size, self->count_in_window++) {
			copy_from_buffer(buffer, at, &record, sizeof record);
			if (record.header.type == PERF_RECORD_SAMPLE)
				take_record(self, &record);
		}
		__atomic_store_n(&buffer->control->data_tail, head, __ATOMIC_RELEASE);
	}
	keep_to_budget(self, clock_now());
}

// Draining the other sources takes a while, and the wait poller comes next.
static uint64_t poll_wakeups(struct source *source, uint64_t now)
{
	drain(source, now);
	return UINT64_MAX;
}

static void thread_began(struct source *source, struct thread *thread, UNUSED uint64_t time,
                         UNUSED uint64_t cpu_time)
{
	struct wakeups *self = (struct wakeups *)source;
	if (thread->task)
		map_put_pointer(&self->threads, (uint64_t)thread->task, 0, thread);
	if (!thread->process->channel && !self->has_tried)
		open_buffers(self);
}

// What it has done is still in the buffers.
static void thread_ended(struct source *source, struct thread *thread, UNUSED uint64_t time,
                         UNUSED uint64_t cpu_time)
{
	struct wakeups *self = (struct wakeups *)source;
	drain(source, 0);
	if (map_get_pointer(&self->threads, (uint64_t)thread->task, 0) == thread)
		map_remove(&self->threads, (uint64_t)thread->task, 0);
}

static void finish(struct source *source, UNUSED uint64_t now)
{
	struct wakeups *self = (struct wakeups *)source;
	array_each (buffer, &self->buffers) {
		munmap(buffer->control, BUFFER_SIZE + (size_t)getpagesize());
		close(buffer->event);
	}
	array_free(&self->buffers);
	map_free(&self->threads);
}

const struct source_operations wakeups_source = {
    sizeof(struct wakeups), start,
    .drain = drain,         .poll = poll_wakeups,
    .finish = finish,       .on = {.thread_began = thread_began, .thread_ended = thread_ended}};
