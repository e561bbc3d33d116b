// The wrappers of the malloc family. libstdc++'s `new` and Rust's default allocator end up here too.
#include <errno.h>

#include "runtime-hooks/heap/heap.h"

static void free_early(void *block);

struct functions_behind behind = {free_early};

static _Atomic bool is_looked_up;

// Before glibc 2.34, dlsym allocates. That is served from here, and never freed.
static struct {
	_Alignas(16) uint8_t bytes[4096];
	_Atomic size_t used;
} early;

static bool is_early(const void *block)
{
	return range_has((struct address_range){(uintptr_t)early.bytes, sizeof early.bytes}, block);
}

static void *allocate_early(size_t size)
{
	size_t room = round_up(min_u64(size, sizeof early.bytes) + 1, 16),
	       start = atomic_fetch_add(&early.used, room);
	if (start + room > sizeof early.bytes)
		return NULL;
	// That keeps `free` off its quick way.
	*filter_entry(early.bytes + start) = UINT8_MAX;
	return early.bytes + start;
}

// Fails for a call that dlsym makes meanwhile.
__attribute__((noinline)) static bool look_up(void)
{
	static THREAD_LOCAL volatile bool is_looking;
	if (is_looking)
		return false;
	is_looking = true;
	int saved_errno = errno;
#define LOOK_UP(type, name, ...) behind.name = next_named(#name);
	HEAP_FUNCTIONS(LOOK_UP)
	errno = saved_errno;
	is_looking = false;
	is_looked_up = true;
	return true;
}

static ALWAYS_INLINE bool is_ready(void)
{
	return LIKELY(atomic_load_explicit(&is_looked_up, memory_order_acquire)) || look_up();
}

static void free_early(void *block)
{
	if (block && is_ready())
		behind.free(block);
}

void *malloc_behind_hooks(void)
{
	return is_ready() ? (void *)behind.malloc : NULL;
}

__attribute__((noinline)) static void *malloc_sampled(size_t size, const void *caller)
{
	return is_ready() ? block_sampled(behind.malloc(size), size, caller) : allocate_early(size);
}

// A thread has bytes to count down only once the functions have been looked up.
WRAPPER(void *, malloc, size_t size)
{
	return countdown_passes(size) ? behind.malloc(size) : malloc_sampled(size, CALLER);
}

__attribute__((noinline)) static void free_marked(void *block)
{
	block_freeing(block);
	if (!is_early(block))
		behind.free(block);
}

WRAPPER(void, free, void *block)
{
	if (LIKELY(!may_be_marked(block)))
		behind.free(block);
	else
		free_marked(block);
}

WRAPPER(void *, calloc, size_t count, size_t size)
{
	return is_ready() ? block_allocated(behind.calloc(count, size), count * size, CALLER)
	                  : allocate_early(count * size);
}

WRAPPER(void *, realloc, void *old, size_t size)
{
	if (!is_ready() || is_early(old)) {
		void *block = is_ready() ? behind.malloc(size) : allocate_early(size);
		if (block && is_early(old))
			raw_copy(block, old, min_u64(size, (size_t)(early.bytes + sizeof early.bytes - (uint8_t *)old)));
		return block;
	}
	uint64_t order = block_resizing(old);
	return block_resized(old, order, behind.realloc(old, size), size, CALLER);
}

WRAPPER(int, posix_memalign, void **block, size_t alignment, size_t size)
{
	int failure = is_ready() ? behind.posix_memalign(block, alignment, size) : ENOMEM;
	if (!failure)
		block_allocated(*block, size, CALLER);
	return failure;
}

WRAPPER(void *, aligned_alloc, size_t alignment, size_t size)
{
	return is_ready() ? block_allocated(behind.aligned_alloc(alignment, size), size, CALLER) : NULL;
}

WRAPPER(void *, memalign, size_t alignment, size_t size)
{
	return is_ready() ? block_allocated(behind.memalign(alignment, size), size, CALLER) : NULL;
}

WRAPPER(void *, valloc, size_t size)
{
	return is_ready() ? block_allocated(behind.valloc(size), size, CALLER) : NULL;
}

WRAPPER(void *, pvalloc, size_t size)
{
	return is_ready() ? block_allocated(behind.pvalloc(size), size, CALLER) : NULL;
}

#define DECLARE_OWN(type, name, ...) __attribute__((visibility("hidden"))) extern char own_##name[];
HEAP_FUNCTIONS(DECLARE_OWN)

void *malloc_prefer_hook(const char *name, void *found)
{
#define PREFER_HOOK(type, function, ...) \
	if (found == (void *)behind.function && strcmp(name, #function) == 0) \
		return own_##function;
	HEAP_FUNCTIONS(PREFER_HOOK)
	return found == (void *)behind.mmap && strcmp(name, "mmap64") == 0 ? own_mmap : found;
}
