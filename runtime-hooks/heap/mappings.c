// The wrappers of mmap and its kin, for the anonymous memory that a program maps itself. Memory counts while it
// is writable, so that a reservation does not.
#include <errno.h>

#include "runtime-hooks/heap/heap.h"

static struct address_range runtime_with_own_samples;

void mappings_ignore_module(const void *address)
{
	runtime_with_own_samples = module_around(address);
}

// An allocator may map memory while dlsym is finding its malloc. That is left to the raw system call.
#define BEHIND(name) (malloc_behind_hooks() ? behind.name : NULL)

static long with_errno(long result)
{
	if (result >= 0 || result < -4095)
		return result;
	errno = (int)-result;
	return -1;
}

// Its order is 0 if the call is none of the program's.
static struct heap_range before_call(const void *start, size_t size, const void *caller)
{
	bool counts = heap_interval() && !is_nested_call(caller) && !range_has(runtime_with_own_samples, caller);
	return (struct heap_range){(uintptr_t)start, size, counts ? events_next_order() : 0};
}

static void post_acquired(struct heap_event *event)
{
	event->range.order = events_next_order();
	if (event->kind == HEAP_RESERVED || countdown_passes(event->range.size) ||
	    !countdown_restart(event->range.size) || !events_post_sample(event, ""))
		events_post(event);
}

static void *after_mapping(void *address, struct heap_range asked, int protection, int flags)
{
	if (address == MAP_FAILED || !asked.order)
		return address;
	if (flags & MAP_ANONYMOUS)
		post_acquired(&(struct heap_event){protection & PROT_WRITE ? HEAP_MAPPED : HEAP_RESERVED,
		                                   {(uintptr_t)address, asked.size}});
	else if (flags & MAP_FIXED)
		events_post(&(struct heap_event){HEAP_UNMAPPED, asked});
	return address;
}

WRAPPER(void *, mmap, void *start, size_t size, int protection, int flags, int file, off_t offset)
{
	struct heap_range asked = before_call(start, size, CALLER);
	__auto_type function = BEHIND(mmap);
	return after_mapping(
	    function ? function(start, size, protection, flags, file, offset)
	             : (void *)with_errno(raw_syscall(SYS_mmap, start, size, protection, flags, file, offset)),
	    asked, protection, flags);
}

__asm__(".globl mmap64; .set mmap64, mmap");

WRAPPER(int, munmap, void *start, size_t size)
{
	struct heap_range asked = before_call(start, size, CALLER);
	__auto_type function = BEHIND(munmap);
	int result = function ? function(start, size) : (int)with_errno(raw_syscall(SYS_munmap, start, size));
	if (!result && asked.order)
		events_post(&(struct heap_event){HEAP_UNMAPPED, asked});
	return result;
}

WRAPPER(void *, mremap, void *start, size_t old_size, size_t size, int flags, void *wanted)
{
	enum { KEEPS_OLD = 4 }; // MREMAP_DONTUNMAP
	struct heap_range old = before_call(start, flags & KEEPS_OLD ? 0 : old_size, CALLER);
	__auto_type function = BEHIND(mremap);
	void *address = function
	                    ? function(start, old_size, size, flags, wanted)
	                    : (void *)with_errno(raw_syscall(SYS_mremap, start, old_size, size, flags, wanted));
	if (address != MAP_FAILED && old.order)
		post_acquired(&(struct heap_event){HEAP_REMAPPED, {(uintptr_t)address, size}, old});
	return address;
}

int mappings_protect(void *start, size_t size, int protection, const void *caller)
{
	struct heap_range asked = before_call(start, size, caller);
	int result = next()->mprotect(start, size, protection);
	if (!result && asked.order && protection == PROT_NONE)
		events_post(&(struct heap_event){HEAP_MADE_INACCESSIBLE, asked});
	else if (!result && asked.order && protection & PROT_WRITE)
		post_acquired(&(struct heap_event){HEAP_MADE_WRITABLE, asked});
	return result;
}
