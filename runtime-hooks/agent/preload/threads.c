// Gives each new thread its clocks and its alternate stack before its own function runs.
#include <pthread.h>

#include "base/cpu/raw_syscall.h"
#include "runtime-hooks/agent/preload/preload.h"

// Travels in the new thread's alternate stack, since the program's heap is not ours to use.
struct launch {
	void *(*function)(void *);
	void *argument;
	size_t stack_size;
};

// glibc keeps the thread's descriptor at the top of the stack. Its pthread_getattr_np would allocate.
static struct stack_bounds stack_under_glibc(size_t size, uintptr_t frame)
{
	// Room for the frames of libc, and of a sanitizer, above ours. Further up lies thread-local storage.
	enum { OUTER_FRAMES = 2048, DESCRIPTOR = 4096 };
	uintptr_t descriptor = (uintptr_t)pthread_self();
	return (struct stack_bounds){descriptor + DESCRIPTOR - size, min_u64(frame + OUTER_FRAMES, descriptor)};
}

// musl may keep the descriptor in another mapping.
__attribute__((noinline)) static struct stack_bounds stack_under_musl(void)
{
	pthread_attr_t attributes;
	void *low = NULL;
	size_t size = 0;
	if (pthread_getattr_np(pthread_self(), &attributes) == 0)
		pthread_attr_getstack(&attributes, &low, &size);
	return (struct stack_bounds){(uintptr_t)low, (uintptr_t)low + size};
}

__attribute__((noinline)) static struct launch begin(struct launch *in_alternate_stack, uintptr_t frame)
{
	struct launch launch = *in_alternate_stack;
	masks_take_over();
	alternate_stack_install(in_alternate_stack);
	agent_begin_thread(libc_is_musl() ? stack_under_musl() : stack_under_glibc(launch.stack_size, frame),
	                   launch.function);
	return launch;
}

// The tail call keeps this frame out of every stack, the program's own backtraces included.
static void *run_thread(void *context)
{
	struct launch launch = begin(context, (uintptr_t)__builtin_frame_address(0));
	return launch.function(launch.argument);
}

static struct launch *prepare(void *(*function)(void *), void *argument, const pthread_attr_t *attributes)
{
	preload_start();
	actions_reclaim();
	struct launch *launch = agent_is_running() ? alternate_stack_create() : NULL;
	if (!launch)
		return NULL;
	pthread_attr_t defaults;
	pthread_attr_init(&defaults);
	*launch = (struct launch){function, argument, 0};
	pthread_attr_getstacksize(attributes ? attributes : &defaults, &launch->stack_size);
	pthread_attr_destroy(&defaults);
	return launch;
}

static int conclude(int failure, struct launch *launch, bool mask_was_revealed)
{
	if (mask_was_revealed)
		masks_take_over();
	if (failure)
		alternate_stack_destroy(launch);
	return failure;
}

WRAPPER(int, pthread_create, pthread_t *thread, const pthread_attr_t *attributes, void *(*function)(void *),
        void *argument)
{
	struct launch *launch = prepare(function, argument, attributes);
	if (!launch)
		return next()->pthread_create(thread, attributes, function, argument);
	bool revealed = masks_reveal();
	return conclude(next()->pthread_create(thread, attributes, run_thread, launch), launch, revealed);
}

// The two kinds of function differ only in the width of their result, which comes back in the same register.
WRAPPER(int, thrd_create, thrd_t *thread, thrd_start_t function, void *argument)
{
	struct launch *launch = prepare((void *)function, argument, NULL);
	if (!launch)
		return next()->thrd_create(thread, function, argument);
	bool revealed = masks_reveal();
	return conclude(next()->thrd_create(thread, (void *)run_thread, launch), launch, revealed);
}

WRAPPER(int, mprotect, void *start, size_t size, int protection)
{
	if (!(protection & PROT_READ))
		agent_note_unreadable((uintptr_t)start, size);
	return &heap_hooks ? heap_hooks.protect(start, size, protection, __builtin_return_address(0))
	                   : next()->mprotect(start, size, protection);
}
