// The buffers into which the kernel samples the busy threads of processes that have an agent; see
// sampler/protocol/thread_ring.h. Their samples are merged by time with the messages of the agent.
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/random.h"
#include "base/system/proc.h"
#include "sampler/pipeline/state.h"
#include "sampler/sources/perf_ring/perf_ring.h"

enum {
	FEWEST_IN_BUFFER = 64,
	// A young buffer is read more often than its size calls for, since its period changes only then.
	FEWEST_UNTIL_READING = FEWEST_IN_BUFFER / 2,
	READINGS_PER_DOUBLING = 64,
	REST_OF_RECORD = 512,
	MOST_RINGS = 32,
	HANDLER_FRAMES_SIZE = 4096,
};

// At higher rates a buffer could fill between two ticks.
#define SHORTEST_PERIOD MILLISECOND
#define LARGEST_BUFFER (4 * MIB)
#define ALL_BUFFERS (64 * MIB)

struct open_ring {
	struct thread *thread;
	struct thread_ring *shared;
	int event;
	struct clock_family *clock;
	struct perf_event_mmap_page *control;
	size_t size, copy_size;     // of the buffer without its page of control, and of a sample in it
	struct ring_record *oldest; // at the buffer's tail, or NULL if that has not been decoded
	uint64_t samples, last_sample;
};

struct thread_rings {
	struct source source;
	struct event_group group;
	struct periods periods;
	ARRAY(struct open_ring) rings;
	size_t room; // the bytes that more buffers may take
};

static int open_event(const struct thread_rings *self, int tid, size_t copy_size, uint64_t period)
{
	struct perf_event_attr attributes = ring_record_attributes(&self->group);
	attributes.mmap = attributes.mmap2 = attributes.comm = attributes.comm_exec = attributes.task = 0;
	attributes.exclude_callchain_user = 1;
	attributes.sample_period = period;
	attributes.sample_stack_user = (uint32_t)(copy_size - REST_OF_RECORD);
	// Waking nobody would take an interrupt too.
	attributes.watermark = 1;
	attributes.wakeup_watermark = UINT32_MAX;
#ifdef PERF_ATTR_SIZE_VER7
	attributes.remove_on_exec = 1;
#endif
	int event;
	return event_group_open(&self->group, &attributes, (struct event_target){tid, -1, 0}, &event) ? -1 : event;
}

static struct ring_position tail_of(const struct open_ring *ring)
{
	return (struct ring_position){(uint8_t *)ring->control + getpagesize(), ring->size,
	                              ring->control->data_tail, .stays = true};
}

static uint64_t bytes_waiting(const struct open_ring *ring)
{
	return __atomic_load_n(&ring->control->data_head, __ATOMIC_ACQUIRE) - ring->control->data_tail;
}

static void renew_time_left(const struct open_ring *ring)
{
	uint64_t room = (ring->size - bytes_waiting(ring)) / ring->copy_size;
	ring->shared->time_left = (int64_t)(room * periods_present(ring->clock));
}

static bool open_ring(struct thread_rings *self, struct thread *thread, struct thread_ring *shared)
{
	struct process *process = thread->process;
	size_t copy_size = shared->copy_size;
	struct open_ring ring = {thread, shared, .size = copy_size * FEWEST_IN_BUFFER, copy_size,
	                         .last_sample = clock_now()};
	// The size and the thread are the word of the program, which may have fewer rights than sonde has.
	if (copy_size < THREAD_RING_LEAST_COPY || copy_size > THREAD_RING_MOST_COPY || ring.size > self->room ||
	    self->rings.count == MOST_RINGS || process->script.interpreter ||
	    !own_thread_id(process->pid, thread->task))
		return false;
	// A larger one spares the collector some waking.
	if (2 * ring.size <= min_u64(self->room / 2, LARGEST_BUFFER))
		ring.size *= 2;
	uint64_t period = periods_draw(&self->periods);
	if ((ring.event = open_event(self, thread->task, copy_size, period)) < 0)
		return false;
	ring.control =
	    mmap(NULL, ring.size + (size_t)getpagesize(), PROT_READ | PROT_WRITE, MAP_SHARED, ring.event, 0);
	if (ring.control == MAP_FAILED) {
		close(ring.event);
		return false;
	}
	ring.clock = periods_add(&self->periods, &ring.event, 1, period);
	shared->since = shared->until = 0;
	renew_time_left(&ring);
	array_push(&self->rings, ring);
	self->room -= ring.size;
	return true;
}

static struct open_ring *ring_of(const struct thread_rings *self, const struct thread *thread)
{
	array_each (ring, &self->rings)
		if (ring->thread == thread)
			return ring;
	return NULL;
}

static void close_ring(struct thread_rings *self, struct open_ring *ring)
{
	periods_remove(&self->periods, ring->clock);
	munmap(ring->control, ring->size + (size_t)getpagesize());
	close(ring->event);
	free(ring->oldest);
	ring->shared->state = THREAD_RING_NONE;
	self->room += ring->size;
	array_remove(&self->rings, ring - self->rings.items);
}

static void answer_request(struct source *source, struct thread *thread, UNUSED const struct log_sample *sample)
{
	struct thread_rings *self = (struct thread_rings *)source;
	if (!thread->slot || thread->slot > MOST_THREADS)
		return;
	struct thread_ring *shared = &thread->process->channel->threads[thread->slot - 1].ring;
	if (shared->state != THREAD_RING_WANTED || ring_of(self, thread))
		return;
	if (!open_ring(self, thread, shared))
		thread_ring_change(shared, THREAD_RING_WANTED, THREAD_RING_NONE);
	else if (!thread_ring_change(shared, THREAD_RING_WANTED, THREAD_RING_OPEN))
		close_ring(self, ring_of(self, thread));
}

static void release_record(struct perf_event_mmap_page *control, struct ring_position tail)
{
	__atomic_store_n(&control->data_tail, tail.at + ring_record_header(tail).size, __ATOMIC_RELEASE);
}

// NULL if none is waiting.
static struct ring_record *oldest_sample(struct thread_rings *self, struct open_ring *ring)
{
	while (!ring->oldest && bytes_waiting(ring)) {
		struct ring_record *record = ring_record_decode(tail_of(ring), &self->group);
		if (record && record->type == PERF_RECORD_SAMPLE)
			return ring->oldest = record;
		if (record && record->type == PERF_RECORD_LOST && !ring->shared->until)
			self->source.collector->totals[TOTAL_DROPPED_BUFFER_FULL] += record->lost;
		free(record);
		release_record(ring->control, tail_of(ring));
	}
	return ring->oldest;
}

static bool is_in_use_at(const struct thread_ring *shared, uint64_t time)
{
	uint64_t since = shared->since, until = shared->until;
	return since && time >= since && (!until || time < until);
}

static void take_sample(struct thread_rings *self, struct open_ring *ring, const struct ring_record *record)
{
	struct thread *thread = ring->thread;
	uint64_t sp = record->sample.registers.value[REGISTER_SP], depth = thread->stack_top - sp;
	uint64_t weight = periods_weigh(&self->periods, record);
	ring->samples++;
	ring->last_sample = record->time;
	if (!is_in_use_at(ring->shared, record->time))
		return;
	if (depth > record->sample.stack_size) {
		if (ring->shared->signal_frame - sp < HANDLER_FRAMES_SIZE)
			return;
		thread_ring_change(ring->shared, THREAD_RING_USED, THREAD_RING_UNFIT);
	}
	samples_take(thread,
	             &(struct observation){
	                 .time = record->time,
	                 .counts = {weight},
	                 .registers = record->sample.registers,
	                 .memory = {{{sp, min_u64(depth, record->sample.stack_size), record->sample.stack}}},
	                 .ignores_pauses = true,
	             });
}

static void take_samples_until(struct source *source, struct process *process, uint64_t until)
{
	struct thread_rings *self = (struct thread_rings *)source;
	for (;;) {
		struct open_ring *first = NULL;
		array_each (ring, &self->rings)
			if (ring->thread->process == process && oldest_sample(self, ring) &&
			    ring->oldest->time < (first ? first->oldest->time : until))
				first = ring;
		if (!first)
			return;
		// Taking a sample can open a ring, which moves the others.
		struct open_ring taken = *first;
		first->oldest = NULL;
		take_sample(self, first, taken.oldest);
		free(taken.oldest);
		release_record(taken.control, tail_of(&taken));
	}
}

static bool is_done(struct thread_rings *self, struct open_ring *ring)
{
	return ring->shared->state == THREAD_RING_LEFT &&
	       (!oldest_sample(self, ring) || ring->oldest->time >= ring->shared->until);
}

static uint64_t time_until_reading(const struct open_ring *ring)
{
	uint64_t samples = max_u64(ring->samples / READINGS_PER_DOUBLING, FEWEST_UNTIL_READING);
	return min_u64(samples, ring->size / ring->copy_size / 2) * periods_present(ring->clock);
}

static uint64_t poll_rings(struct source *source, uint64_t now)
{
	struct thread_rings *self = (struct thread_rings *)source;
	for (size_t i = self->rings.count; i > 0; i--)
		if (is_done(self, &self->rings.items[i - 1]))
			close_ring(self, &self->rings.items[i - 1]);
	periods_retune(&self->periods);
	uint64_t due = UINT64_MAX;
	array_each (ring, &self->rings) {
		uint64_t interval = time_until_reading(ring);
		renew_time_left(ring);
		if (now < ring->last_sample + 2 * interval)
			due = min_u64(due, now + interval);
	}
	return due;
}

static void thread_ended(struct source *source, struct thread *thread, UNUSED uint64_t time,
                         UNUSED uint64_t cpu_time)
{
	struct open_ring *ring = ring_of((struct thread_rings *)source, thread);
	if (ring)
		close_ring((struct thread_rings *)source, ring);
}

// Part of a user's perf buffers counts against the locked memory of all their programs, as for io_uring.
static size_t room_for_buffers(void)
{
	struct rlimit limit = {0};
	getrlimit(RLIMIT_MEMLOCK, &limit);
	return geteuid() ? min_u64(limit.rlim_cur / 2, ALL_BUFFERS) : ALL_BUFFERS;
}

static bool start(struct source *source)
{
	struct thread_rings *self = (struct thread_rings *)source;
	const struct options *options = &source->collector->options;
	uint64_t period = options_period(options);
	self->group = ring_clock(period, false);
	self->periods = (struct periods){period, clock_now() * GOLDEN_STEP, .redraws_sparingly = true};
	self->room = room_for_buffers();
	// Without remove_on_exec, an exec behind the agent's back would have its samples named by the old program.
	return HEADERS_HAVE_SIGTRAP && source->collector->setup.ring && options->mode != MODE_EVENT &&
	       period >= SHORTEST_PERIOD && (!options->max_samples || options->max_samples >= FEWEST_IN_BUFFER);
}

static void finish(struct source *source, UNUSED uint64_t now)
{
	struct thread_rings *self = (struct thread_rings *)source;
	array_free(&self->rings);
	periods_free(&self->periods);
}

const struct source_operations thread_rings_source = {sizeof(struct thread_rings), start, .poll = poll_rings,
                                                      .finish = finish,
                                                      .on = {.thread_sampled = answer_request,
                                                             .thread_ended = thread_ended,
                                                             .channel_read_until = take_samples_until}};
