#include "sampler/sources/perf_ring/buffers.h"

#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/system/clock.h"
#include "base/system/threads.h"
#include "pmu/cpus.h"
#include "pmu/events/event.h"

#define ALL_BUFFERS (128 * MIB)
#define LARGEST_FOR_CLOCK (8 * MIB)
#define LARGEST_BUFFER (32 * MIB) // other events can come in bursts
#define SMALLEST_BUFFER (128 * KIB)
#define LARGEST_QUEUE (64 * MIB)

const struct event_group nothing_counted = {
    .count = 1,
    .codes = {{.type = PERF_TYPE_SOFTWARE, .config = PERF_COUNT_SW_DUMMY, .excludes_kernel = true}}};

struct buffer {
	int event;
	struct perf_event_mmap_page *control;
};

struct buffers {
	const struct event_group *group;
	uint64_t most_samples;
	size_t size; // of each, without its page of control
	ARRAY(struct buffer) of_cpu;
	int stop;
	pthread_t pump;
	bool has_pump;

	pthread_mutex_t lock; // for the buffers' tails and all below
	ring_records_t queue;
	uint64_t queued_samples, queued_bytes;
	struct buffer_drops drops;
};

static void enqueue(struct buffers *buffers, struct ring_record *record)
{
	array_push(&buffers->queue, record);
	if (record->type == PERF_RECORD_SAMPLE) {
		buffers->queued_samples++;
		buffers->queued_bytes += sizeof *record + record->sample.stack_size;
	}
}

static bool drops_sample(struct buffers *buffers)
{
	bool is_at_limit = buffers->most_samples && buffers->queued_samples >= buffers->most_samples;
	bool is_full = !is_at_limit && buffers->queued_bytes >= LARGEST_QUEUE;
	buffers->drops.by_limit += is_at_limit;
	buffers->drops.queue_full += is_full;
	return is_at_limit || is_full;
}

static void empty_all(struct buffers *buffers)
{
	array_each (buffer, &buffers->of_cpu) {
		struct perf_event_mmap_page *control = buffer->control;
		if (!control)
			continue;
		uint64_t head = __atomic_load_n(&control->data_head, __ATOMIC_ACQUIRE);
		struct ring_position position = {(uint8_t *)control + getpagesize(), buffers->size, control->data_tail};
		while (position.at < head) {
			struct perf_event_header header = ring_record_header(position);
			bool is_dropped = header.type == PERF_RECORD_SAMPLE && drops_sample(buffers);
			struct ring_record *record = is_dropped ? NULL : ring_record_decode(position, buffers->group);
			if (record) {
				record->cpu = (int)(buffer - buffers->of_cpu.items);
				enqueue(buffers, record);
			}
			position.at += header.size;
			__atomic_store_n(&control->data_tail, position.at, __ATOMIC_RELEASE);
		}
	}
}

static void *pump(void *context)
{
	struct buffers *buffers = context;
	ARRAY(struct pollfd) descriptors = {0};
	array_push(&descriptors, {buffers->stop, POLLIN, 0});
	array_each (buffer, &buffers->of_cpu)
		array_push(&descriptors, {buffer->event, POLLIN, 0});
	while (poll(descriptors.items, descriptors.count, -1) < 0 || !descriptors.items[0].revents) {
		pthread_mutex_lock(&buffers->lock);
		empty_all(buffers);
		pthread_mutex_unlock(&buffers->lock);
	}
	array_free(&descriptors);
	return NULL;
}

static void unmap_all(struct buffers *buffers)
{
	array_each (buffer, &buffers->of_cpu) {
		if (buffer->control)
			munmap(buffer->control, buffers->size + (size_t)getpagesize());
		if (buffer->event >= 0)
			close(buffer->event);
	}
	array_free(&buffers->of_cpu);
}

// A buffer belongs to an event of this thread that counts nothing, so it outlives every profiled one.
// The kernel would grant one for an absent CPU too, and charge it as locked memory.
static int map_all(struct buffers *buffers, const cpus_t *cpus)
{
	struct perf_event_attr attributes = {.disabled = 1,
	                                     .watermark = 1,
	                                     .use_clockid = 1,
	                                     .wakeup_watermark = (uint32_t)min_u64(buffers->size / 4, 2 * MIB),
	                                     .clockid = CLOCK_MONOTONIC};
	array_each (cpu, cpus) {
		while (buffers->of_cpu.count < (size_t)*cpu)
			array_push(&buffers->of_cpu, {-1});
		int event, failure = event_group_open(&nothing_counted, &attributes, (struct event_target){0, *cpu, 0},
		                                      &event);
		if (failure && failure != ENODEV)
			return failure;
		void *memory = failure ? NULL
		                       : mmap(NULL, buffers->size + (size_t)getpagesize(), PROT_READ | PROT_WRITE,
		                              MAP_SHARED, event, 0);
		array_push(&buffers->of_cpu, {failure ? -1 : event, memory == MAP_FAILED ? NULL : memory});
		if (memory == MAP_FAILED)
			return ENOMEM;
	}
	return 0;
}

static int start_pump(struct buffers *buffers)
{
	buffers->stop = eventfd(0, EFD_CLOEXEC);
	if (buffers->stop < 0)
		return errno;
	int failure = thread_start(&buffers->pump, pump, buffers);
	buffers->has_pump = !failure;
	return failure;
}

struct buffers *buffers_open(const struct event_group *group, uint64_t most_samples, int *failure)
{
	struct buffers *buffers = must_new(struct buffers);
	*buffers = (struct buffers){.group = group,
	                            .most_samples = most_samples,
	                            .size = event_is_clock(&group->codes[0]) ? LARGEST_FOR_CLOCK : LARGEST_BUFFER,
	                            .stop = -1,
	                            .lock = PTHREAD_MUTEX_INITIALIZER};
	cpus_t cpus = cpus_listed_in(PRESENT_CPUS_FILE);
	while (buffers->size > MIB && buffers->size * cpus.count > ALL_BUFFERS)
		buffers->size /= 2;
	// How much an ordinary user may lock depends on what else of theirs is running.
	for (; (*failure = map_all(buffers, &cpus)) == ENOMEM && buffers->size > SMALLEST_BUFFER;
	     buffers->size /= 2)
		unmap_all(buffers);
	array_free(&cpus);
	*failure = *failure ? *failure : start_pump(buffers);
	if (!*failure)
		return buffers;
	buffers_close(buffers);
	return NULL;
}

void buffers_close(struct buffers *buffers)
{
	if (buffers->has_pump && eventfd_write(buffers->stop, 1) == 0)
		pthread_join(buffers->pump, NULL);
	if (buffers->stop >= 0)
		close(buffers->stop);
	unmap_all(buffers);
	array_each (record, &buffers->queue)
		free(*record);
	array_free(&buffers->queue);
	free(buffers);
}

size_t buffers_cpu_count(const struct buffers *buffers)
{
	return buffers->of_cpu.count;
}

int buffers_event_of(const struct buffers *buffers, size_t cpu)
{
	return buffers->of_cpu.items[cpu].event;
}

static int by_time(const void *left, const void *right)
{
	return compare_u64((*(struct ring_record *const *)left)->time, (*(struct ring_record *const *)right)->time);
}

// Whatever a record before `now` depends on, such as the mapping of its code, is in some buffer by then.
struct buffer_drops buffers_take(struct buffers *buffers, ring_records_t *records)
{
	uint64_t now = clock_now();
	pthread_mutex_lock(&buffers->lock);
	empty_all(buffers);
	ring_records_t all = buffers->queue;
	struct buffer_drops drops = buffers->drops;
	buffers->queue = (ring_records_t){0};
	buffers->drops = (struct buffer_drops){0};
	buffers->queued_samples = buffers->queued_bytes = 0;
	array_each (record, &all) {
		if ((*record)->time <= now)
			array_push(records, *record);
		else
			enqueue(buffers, *record);
	}
	pthread_mutex_unlock(&buffers->lock);
	array_free(&all);
	array_sort(records, by_time);
	return drops;
}
