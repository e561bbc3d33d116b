// Follows sampled blocks from their allocation to their release, and offers the same to a runtime for its
// objects.
#include "runtime-hooks/heap/heap.h"

// No block has such an address.
#define OBJECT_TAG (UINT64_C(0xffff) << 48)

static void post_freed(uint64_t address, uint64_t order)
{
	events_post(&(struct heap_event){HEAP_FREED, {address, 0, order}});
}

void *block_sampled(void *block, size_t size, const void *caller)
{
	if (countdown_restart(size) && block && !is_nested_call(caller) && marks_add(block) &&
	    !events_post_sample(&(struct heap_event){HEAP_ALLOCATED, {(uintptr_t)block, size, events_next_order()}},
	                        ""))
		marks_take(block);
	return block;
}

uint64_t block_resizing(const void *block)
{
	return may_be_marked(block) && marks_take(block) ? events_next_order() : 0;
}

void block_freeing(const void *block)
{
	uint64_t order = block_resizing(block);
	if (order)
		post_freed((uintptr_t)block, order);
}

// With a size of 0, NULL means that the block was freed.
void *block_resized(const void *old, uint64_t order, void *block, size_t size, const void *caller)
{
	if (order && !block && size)
		marks_add(old);
	else if (order)
		post_freed((uintptr_t)old, order);
	return block_allocated(block, size, caller);
}

static uint64_t begin_objects(const void *in_runtime)
{
	mappings_ignore_module(in_runtime);
	return heap_interval();
}

static uint64_t object_allocated(uint64_t size, const char *class_name)
{
	uint64_t order = events_next_order();
	return events_post_sample(&(struct heap_event){HEAP_ALLOCATED, {OBJECT_TAG | order, size, order}},
	                          class_name)
	           ? OBJECT_TAG | order
	           : 0;
}

static void object_freed(uint64_t id)
{
	post_freed(id, events_next_order());
}

// musl builds calloc and the aligned forms on malloc in ways that the hooks have never been tried with.
static void begin_process(void)
{
	if (libc_is_musl())
		return;
	allocator_begin();
	events_begin();
	countdown_forget();
}

const struct heap_hooks heap_hooks = {begin_process,
                                      allocator_redirect_library,
                                      allocator_prefer_hook,
                                      mappings_protect,
                                      {begin_objects, object_allocated, object_freed}};
