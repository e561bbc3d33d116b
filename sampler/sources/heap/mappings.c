// A process's anonymous mappings, any part of which can be unmapped or protected.
#include <search.h>
#include <unistd.h>

#include "sampler/sources/heap/heap.h"

// The kernel merges neighbours, so there can be more than its own limit.
enum { MOST_PIECES = 1 << 20 };

struct piece {
	uint64_t start, end, order;
	bool is_reserved;
	struct heap_site *site; // NULL unless it was sampled
	struct heap_amount amount;
};

typedef ARRAY(struct piece) pieces_t;

// Those that overlap are equal.
static int compare(const void *left, const void *right)
{
	const struct piece *a = left, *b = right;
	return (a->start >= b->end) - (a->end <= b->start);
}

static void insert(struct heap *heap, const struct piece *mapping)
{
	struct piece *copy = must_memdup(mapping, sizeof *mapping);
	struct piece **place = heap->mapping_count < MOST_PIECES ? tsearch(copy, &heap->mappings, compare) : NULL;
	if (place && *place == copy) {
		heap->mapping_count++;
		return;
	}
	if (copy->site)
		site_release(heap, copy->site, copy->amount);
	free(copy);
}

static uint64_t share_of(uint64_t whole, uint64_t part, uint64_t of)
{
	return (uint64_t)((unsigned __int128)whole * part / of);
}

// Gives the part before the address, and leaves the rest. It stays one object, which goes with its start.
static struct piece split(struct piece *mapping, uint64_t address)
{
	struct piece first = *mapping;
	first.end = address;
	first.amount.bytes =
	    share_of(mapping->amount.bytes, address - mapping->start, mapping->end - mapping->start);
	mapping->start = address;
	mapping->amount = (struct heap_amount){mapping->amount.bytes - first.amount.bytes};
	if (mapping->site)
		mapping->site->references++;
	return first;
}

// Takes all that lies in the range out of the tree.
static pieces_t take_out(struct heap *heap, const struct piece *range)
{
	pieces_t taken = {0};
	for (struct piece **found; range->start < range->end && (found = tfind(range, &heap->mappings, compare));) {
		struct piece *stored = *found, rest = *stored;
		tdelete(stored, &heap->mappings, compare);
		free(stored);
		heap->mapping_count--;
		if (rest.start < range->start) {
			struct piece before = split(&rest, range->start);
			insert(heap, &before);
		}
		bool goes_on = rest.end > range->end;
		array_push(&taken, goes_on ? split(&rest, range->end) : rest);
		if (goes_on)
			insert(heap, &rest);
	}
	return taken;
}

static struct piece pages_of(const struct heap_range *range)
{
	uint64_t end = round_up(range->address + range->size, (uint64_t)getpagesize());
	return (struct piece){range->address, max_u64(end, range->address), range->order};
}

// Returns one of the mappings that it released, or an empty one.
static struct piece release(struct heap *heap, const struct piece *range, bool keeps_reservation)
{
	struct piece last = {0};
	pieces_t taken = take_out(heap, range);
	array_each (mapping, &taken) {
		if (mapping->order > range->order) {
			insert(heap, mapping);
			continue;
		}
		last = *mapping;
		if (mapping->site)
			site_release(heap, mapping->site, mapping->amount);
		if (keeps_reservation)
			insert(heap, &(struct piece){mapping->start, mapping->end, mapping->order, true});
	}
	array_free(&taken);
	return last;
}

static void acquire(struct heap *heap, struct piece mapping, struct heap_site *site, struct heap_amount amount)
{
	if (mapping.start == mapping.end)
		return;
	if (site && !mapping.is_reserved) {
		site_allocate(heap, mapping.site = site, amount);
		mapping.amount = amount;
	}
	insert(heap, &mapping);
}

// Only what was reserved is new.
static void make_writable(struct heap *heap, const struct piece *range, struct heap_site *site,
                          struct heap_amount amount)
{
	pieces_t taken = take_out(heap, range);
	array_each (mapping, &taken) {
		if (!mapping->is_reserved) {
			insert(heap, mapping);
			continue;
		}
		uint64_t bytes = share_of(amount.bytes, mapping->end - mapping->start, range->end - range->start);
		acquire(heap, (struct piece){mapping->start, mapping->end, range->order}, site,
		        (struct heap_amount){bytes, amount.objects});
		amount.objects = 0;
	}
	array_free(&taken);
}

void mappings_apply(struct heap *heap, const struct heap_event *event, struct heap_site *site,
                    struct heap_amount amount)
{
	struct piece range = pages_of(&event->range), old = pages_of(&event->old);
	if (event->kind == HEAP_MADE_WRITABLE) {
		make_writable(heap, &range, site, amount);
		return;
	}
	// A file's mapping is not in the tree.
	struct piece moved = event->kind == HEAP_REMAPPED ? release(heap, &old, false) : (struct piece){0};
	release(heap, &range, event->kind == HEAP_MADE_INACCESSIBLE);
	range.is_reserved = event->kind == HEAP_RESERVED || moved.is_reserved;
	if (event->kind == HEAP_MAPPED || event->kind == HEAP_RESERVED || moved.end)
		acquire(heap, range, site, amount);
}

void mappings_free(struct heap *heap)
{
	tdestroy(heap->mappings, free);
}
