// Takes the hooks' events, and decides when the sites are logged.
#include <math.h>
#include <unistd.h>

#include "base/system/files.h"
#include "sampler/sources/heap/heap.h"

#define LONGEST_STEP (100 * MILLISECOND)
// No block is so large, and no sum of them wraps.
#define LARGEST_SIZE (UINT64_C(1) << 47)
enum { STEPS_IN_LOG = 500, MOST_BLOCKS = 1 << 27 };

struct block {
	struct heap_site *site;
	uint64_t order;
	struct heap_amount amount;
};

static struct heap *heap_of(const struct source *source, const struct process *process)
{
	return process->of_source[source->slot];
}

// For how long changes are gathered. A long log needs less detail.
static uint64_t step_at(const struct collector *collector, uint64_t time)
{
	return min_u64(max_u64(saturating_sub(time, collector->info.start) / STEPS_IN_LOG, MILLISECOND),
	               LONGEST_STEP);
}

// A sample stands for all the blocks of its size that had the same chance.
static struct heap_amount amount_of(uint64_t size, uint64_t interval)
{
	size = min_u64(size, LARGEST_SIZE);
	double count = interval == 1 ? 1 : -1 / expm1(-(double)max_u64(size, 1) / (double)interval);
	return (struct heap_amount){(uint64_t)(count * (double)size + 0.5),
	                            (uint64_t)(count * PARTS_OF_OBJECT + 0.5)};
}

// Unless it is a later block at that address.
static void free_block(struct heap *heap, const struct heap_range *range)
{
	struct block *block = map_get_pointer(&heap->blocks, range->address, 0);
	if (!block || block->order > range->order)
		return;
	site_release(heap, block->site, block->amount);
	map_remove(&heap->blocks, range->address, 0);
	free(block);
}

// A reading of RSS is logged once the events before it have been read.
static void log_reading(struct heap *heap)
{
	struct log_heap reading = heap->unlogged_reading;
	if (reading.time && (heap->changed.count || (reading.resident && reading.resident != heap->resident)))
		sites_log(heap, reading);
	heap->resident = reading.time ? reading.resident : heap->resident;
	heap->unlogged_reading.time = 0;
}

static void take_heap_event(struct source *source, struct process *process, uint64_t time,
                            const struct heap_sample *told, struct thread *thread, struct observation *seen)
{
	struct heap *heap = heap_of(source, process);
	const struct heap_event *event = &told->event;
	if (time > heap->unlogged_reading.time)
		log_reading(heap);
	if (heap->changed.count && time > heap->logged_at + step_at(source->collector, time))
		sites_log(heap, (struct log_heap){0});
	heap->time = max_u64(heap->time, time);
	struct heap_site *site = seen ? sites_find(heap, thread, seen, told->class_name) : NULL;
	site = site && !site->is_sondes_own ? site : NULL;
	struct heap_amount amount =
	    site ? amount_of(event->range.size, source->collector->options.heap_interval) : (struct heap_amount){0};
	if (event->kind > HEAP_FREED) {
		mappings_apply(heap, event, site, amount);
		return;
	}
	free_block(heap, &event->range);
	if (event->kind != HEAP_ALLOCATED || !site || heap->blocks.count >= MOST_BLOCKS ||
	    map_get(&heap->blocks, event->range.address, 0))
		return;
	map_put_pointer(&heap->blocks, event->range.address, 0,
	                must_memdup(&(struct block){site, event->range.order, amount}, sizeof(struct block)));
	site_allocate(heap, site, amount);
}

static void allocation_walked(struct source *source, struct thread *thread, const struct observation *seen,
                              struct walk *walk)
{
	sites_take_walk(heap_of(source, thread->process), thread, seen, walk);
}

static void read_resident(const struct process *process, struct log_heap *record)
{
	char text[160], *at = text;
	if (process->is_executing || !read_small_file(text, sizeof text, "/proc/%d/statm", process->pid))
		return;
	strtoull(at, &at, 10);
	record->resident = (uint64_t)strtoull(at, &at, 10) * (uint64_t)getpagesize();
	record->anonymous =
	    saturating_sub(record->resident, (uint64_t)strtoull(at, &at, 10) * (uint64_t)getpagesize());
}

// The agent's source has just been drained.
static void drain_process(struct source *source, struct process *process, bool is_gone)
{
	struct heap *heap = heap_of(source, process);
	struct log_heap record = {.time = clock_now()};
	unseen_check_program(heap);
	if (!process->channel)
		return;
	heap->hooks = process->channel->heap_hooks;
	log_reading(heap);
	if (is_gone || record.time < heap->resident_read_at +
	                                 max_u64(step_at(source->collector, record.time), DRAIN_INTERVAL / 2))
		return;
	heap->resident_read_at = record.time;
	if (heap->hooks == HEAP_HOOKS_ON)
		read_resident(process, &record);
	heap->unlogged_reading = record;
}

static void process_began(struct source *source, struct process *process,
                          UNUSED const struct process *before_exec)
{
	struct heap *heap = process->of_source[source->slot] = must_new(struct heap);
	*heap = (struct heap){process, .time = process->began, .logged_at = process->began};
}

static void process_ended(struct source *source, struct process *process)
{
	struct heap *heap = heap_of(source, process);
	unseen_check_hooks(heap);
	struct log_heap last = {.time = process->is_executing ? 0 : clock_now(),
	                        .status = process->is_executing ? HEAP_EXECUTED : HEAP_ENDED};
	if (heap->hooks != HEAP_HOOKS_ABSENT)
		sites_log(heap, last);
	map_free_with_values(&heap->blocks);
	mappings_free(heap);
	sites_free(heap);
	free(heap);
}

static void log_ending(struct source *source, bool is_last)
{
	array_each (process, &source->collector->processes) {
		struct heap *heap = heap_of(source, *process);
		if (!is_last)
			unseen_check_hooks(heap);
		if (!is_last && heap->changed.count)
			sites_log(heap, (struct log_heap){0});
	}
}

static void log_began(struct source *source)
{
	array_each (process, &source->collector->processes) {
		struct heap *heap = heap_of(source, *process);
		heap->has_checked_program = false;
		heap->resident = heap->unlogged_reading.time = 0;
		sites_define_again(heap);
		if (heap->changed.count)
			sites_log(heap, (struct log_heap){.time = source->collector->info.start});
	}
}

static bool start(struct source *source)
{
	return source->collector->options.heap_interval;
}

const struct source_operations heap_source = {sizeof(struct source), start, drain_process,
                                              .on = {.process_began = process_began,
                                                     .process_ended = process_ended,
                                                     .take_heap_event = take_heap_event,
                                                     .allocation_walked = allocation_walked,
                                                     .log_ending = log_ending,
                                                     .log_began = log_began}};
