// The hooks of `sonde record --heap`. They are linked into a second build of the preloaded agent, so that no
// other recording has a wrapper in front of the allocator.
#pragma once

#include "runtime-hooks/agent/preload/preload.h"
#include "sampler/protocol/heap_event.h"

#define CALLER __builtin_return_address(0)

struct address_range {
	uintptr_t start, size;
};

static inline bool range_has(struct address_range range, const void *address)
{
	return (uintptr_t)address - range.start < range.size;
}

// countdown.c: which allocations to sample.
extern THREAD_LOCAL size_t bytes_until_sample;
// For an allocation that has not passed. It may turn out to be no sample, as a thread's first does.
bool countdown_restart(size_t size);
void countdown_forget(void);

static ALWAYS_INLINE bool countdown_passes(size_t size)
{
	if (!LIKELY(size < bytes_until_sample))
		return false;
	bytes_until_sample -= size;
	return true;
}

// marks.c: the addresses of the sampled blocks. Nothing here takes a lock.
enum { FILTER_BITS = 16 };
extern _Atomic uint8_t marks_filter[1 << FILTER_BITS]; // counts those with each hash
// Fails for lack of memory.
bool marks_add(const void *block);
// Says whether it was marked.
bool marks_take(const void *block);

static ALWAYS_INLINE _Atomic uint8_t *filter_entry(const void *block)
{
	return &marks_filter[((uintptr_t)block >> 4 ^ (uintptr_t)block >> (4 + FILTER_BITS)) % (1 << FILTER_BITS)];
}

static ALWAYS_INLINE bool may_be_marked(const void *block)
{
	return atomic_load_explicit(filter_entry(block), memory_order_relaxed);
}

// events.c
// The mean of the bytes between samples, or 0 while the heap is not being recorded.
uint64_t heap_interval(void);
void events_begin(void);
// See struct heap_range.
uint64_t events_next_order(void);
void events_post(const struct heap_event *event);
// With the calling thread's stack, unless the recording is paused: then it posts nothing, and returns false.
bool events_post_sample(const struct heap_event *event, const char *class_name);

// registers_*.c. Fills in those that are kept across calls, as they will be when this returns.
void capture_registers(uint64_t registers[REGISTER_COUNT]);

// blocks.c: what every hook of an allocator does around its call.
void *block_sampled(void *block, size_t size, const void *caller);
void block_freeing(const void *block);
// Around a call like realloc. The first gives 0 unless the block was sampled.
uint64_t block_resizing(const void *block);
void *block_resized(const void *old, uint64_t order, void *block, size_t size, const void *caller);

static ALWAYS_INLINE void *block_allocated(void *block, size_t size, const void *caller)
{
	return !block || countdown_passes(size) ? block : block_sampled(block, size, caller);
}

// allocator.c: the library that has the malloc behind the hooks.
void allocator_begin(void);
// Whether a hook's caller is another hook, or an allocator other than libc's. Its bytes are counted already.
bool is_nested_call(const void *caller);
void allocator_redirect_library(void *code);
void *allocator_prefer_hook(const char *name, void *found);
struct address_range module_around(const void *address);

// malloc.c
// All are looked up at once, in this order. A later dlsym would clear the program's dlerror, and would wait for
// a thread that is in dlopen.
#define HEAP_FUNCTIONS(X) \
	X(void, free, void *) \
	X(void *, malloc, size_t) \
	X(void *, calloc, size_t, size_t) \
	X(void *, realloc, void *, size_t) \
	X(int, posix_memalign, void **, size_t, size_t) \
	X(void *, aligned_alloc, size_t, size_t) \
	X(void *, memalign, size_t, size_t) \
	X(void *, valloc, size_t) \
	X(void *, pvalloc, size_t) \
	X(void *, mmap, void *, size_t, int, int, int, off_t) \
	X(int, munmap, void *, size_t) \
	X(void *, mremap, void *, size_t, size_t, int, ...)

extern struct functions_behind {
#define AS_FIELD(type, name, ...) type (*name)(__VA_ARGS__);
	HEAP_FUNCTIONS(AS_FIELD)
} behind __attribute__((visibility("hidden")));

// Fills that in. Gives NULL for a call that dlsym makes meanwhile.
void *malloc_behind_hooks(void);
void *malloc_prefer_hook(const char *name, void *found);

// mappings.c
int mappings_protect(void *start, size_t size, int protection, const void *caller);
void mappings_ignore_module(const void *address);
