// A signal frame alone can overflow a coroutine's stack, so samples are taken on an alternate one. That is
// ours, which the program never sees. The program's own may have been freed, which does no harm as long as none
// of its signals comes. So the kernel has that one only while a handler of the program's runs on it.
#include <errno.h>
#include <limits.h>
#include <pthread.h>
#include <sys/auxv.h>

#include "base/cpu/raw_syscall.h"
#include "runtime-hooks/agent/preload/preload.h"
#include "runtime-hooks/agent/preload/signals/frame.h"

enum {
	// Only what is used takes memory. The program's SA_ONSTACK handlers run here too if it has no stack of its
	// own.
	STACK_SIZE = 256 << 10,
	GUARD_SIZE = LARGEST_PAGE,
	SPARES = 32,
	// Its deepest path, which opens a group of events, takes about 1100 bytes.
	HANDLER_NEEDS = 1536,
	// Below this, a handler of the program's and a sample might not both fit.
	ROOMY = 64 << 10,
};

static THREAD_LOCAL struct {
	void *ours;
	stack_t pretended;   // what the program is told while ours is installed
	stack_t programs;    // the last that it installed
	bool moves_handlers; // to the program's, while ours is installed
	int exit_rounds;
} this_thread;

static const stack_t no_stack = {.ss_flags = SS_DISABLE};
static pthread_key_t exit_key;

// Unmapping interrupts every CPU that the process runs on, so a few are kept for the next threads.
static void *_Atomic spares[SPARES];

void *alternate_stack_create(void)
{
	for (int i = 0; i < SPARES; i++) {
		void *spare = spares[i] ? atomic_exchange(&spares[i], NULL) : NULL;
		if (spare)
			return spare;
	}
	char *mapping = raw_map(NULL, GUARD_SIZE + STACK_SIZE, PROT_READ | PROT_WRITE);
	if (!mapping)
		return NULL;
	raw_syscall(SYS_mprotect, mapping, GUARD_SIZE, PROT_NONE);
	return mapping + GUARD_SIZE;
}

void alternate_stack_destroy(void *stack)
{
	for (int i = 0; i < SPARES; i++) {
		void *none = NULL;
		if (atomic_compare_exchange_strong(&spares[i], &none, stack))
			return;
	}
	raw_syscall(SYS_munmap, (char *)stack - GUARD_SIZE, GUARD_SIZE + STACK_SIZE);
}

static stack_t installed(void)
{
	stack_t stack = no_stack;
	raw_syscall(SYS_sigaltstack, NULL, &stack);
	return stack;
}

static long install_ours(stack_t pretended)
{
	stack_t ours = {.ss_sp = this_thread.ours, .ss_size = STACK_SIZE};
	long result = raw_syscall(SYS_sigaltstack, &ours, NULL);
	if (result == 0)
		this_thread.pretended = pretended;
	return result;
}

THREAD_DESTRUCTOR static void at_thread_exit(void *value)
{
	// The thread's function may have freed a stack of its own without saying so.
	this_thread.moves_handlers = false;
	if (!this_thread.exit_rounds && !preload.is_sandboxed && installed().ss_sp != this_thread.ours)
		install_ours(installed());
	// It may have been cancelled by a call that passed no wrapper.
	if (!this_thread.exit_rounds)
		actions_reclaim();
	// The agent stops sampling the thread in the same round, just before this.
	if (++this_thread.exit_rounds < PTHREAD_DESTRUCTOR_ITERATIONS - 1) {
		pthread_setspecific(exit_key, value);
		return;
	}
	if (preload.is_sandboxed ||
	    (installed().ss_sp == this_thread.ours && raw_syscall(SYS_sigaltstack, &no_stack, NULL)))
		return;
	alternate_stack_destroy(this_thread.ours);
	this_thread.ours = NULL;
}

void alternate_stack_install(void *stack)
{
	// The first call is on the main thread, before there can be another.
	static bool has_key;
	has_key = has_key || pthread_key_create(&exit_key, at_thread_exit) == 0;
	this_thread.ours = stack;
	if (!stack)
		return;
	if (has_key)
		pthread_setspecific(exit_key, stack);
	if (installed().ss_flags & SS_DISABLE)
		install_ours(no_stack);
}

// It depends on the CPU's registers. Older kernels do not tell.
static size_t signal_frame_size(void)
{
	int saved_errno = errno;
	size_t size = getauxval(AT_MINSIGSTKSZ);
	errno = saved_errno;
	return size ? size : USUAL_SIGNAL_FRAME;
}

static bool is_on(const stack_t *stack, uintptr_t address)
{
	return address - (uintptr_t)stack->ss_sp < stack->ss_size;
}

static stack_t our_stack(void)
{
	return (stack_t){.ss_sp = this_thread.ours, .ss_size = this_thread.ours ? STACK_SIZE : 0};
}

// Call with all signals blocked.
static void put_ours_back(ucontext_t *context)
{
	context->uc_stack = our_stack();
	signal_frame_change_stack(&context->uc_stack);
}

void alternate_stack_recover(ucontext_t *context)
{
	if (this_thread.moves_handlers && context->uc_stack.ss_sp == this_thread.programs.ss_sp &&
	    !is_on(&context->uc_stack, context_sp(context)))
		put_ours_back(context);
}

// Starts as if the kernel had called it, on a copy of the signal frame.
static void run_moved_handler(int signal, siginfo_t *info, ucontext_t *context, signal_handler *handler)
{
	context->uc_stack = this_thread.programs;
	if (!preload.is_sandboxed)
		raw_syscall(SYS_sigaltstack, &context->uc_stack, NULL);
	handler(signal, info, context);
	if (this_thread.moves_handlers && !preload.is_sandboxed) {
		raw_block_signals();
		put_ours_back(context);
	}
}

static void move_handler(int signal, siginfo_t *info, ucontext_t *context, signal_handler *handler)
{
	stack_t ours = our_stack();
	signal_frame_move(&ours, &this_thread.programs, (void *)run_moved_handler, signal, info, context, handler);
}

signal_frame_entry *alternate_stack_entry_for(const ucontext_t *context, const void *frame)
{
	stack_t ours = our_stack();
	bool is_first_on_ours = this_thread.moves_handlers && is_on(&ours, (uintptr_t)frame) &&
	                        signal_frame_is_above(frame, context) && !is_on(&ours, context_sp(context));
	return is_first_on_ours && !is_on(&this_thread.programs, context_sp(context)) ? move_handler : NULL;
}

int alternate_stack_change(const stack_t *stack, stack_t *old)
{
	if (!this_thread.ours || !preload_owns_process())
		return next()->sigaltstack(stack, old);
	stack_t before = installed();
	if (before.ss_sp == this_thread.ours) {
		int in_use = this_thread.pretended.ss_sp ? before.ss_flags & SS_ONSTACK : 0;
		if (this_thread.moves_handlers && is_on(&this_thread.programs, (uintptr_t)&before))
			in_use = SS_ONSTACK;
		before = this_thread.pretended;
		before.ss_flags |= in_use;
	}
	size_t needed = signal_frame_size() + HANDLER_NEEDS;
	if (stack) {
		stack_t wanted = *stack;
		bool disables = wanted.ss_flags & SS_DISABLE;
		if (!disables && wanted.ss_size >= needed && wanted.ss_size < ROOMY)
			actions_protect_small_stacks();
		// The kernel judges flags and sizes that are out of the ordinary.
		bool moves_handlers = CAN_MOVE_SIGNAL_FRAME && !wanted.ss_flags && wanted.ss_size >= needed;
		if (disables || moves_handlers ||
		    (wanted.ss_size < needed && wanted.ss_size >= SMALLEST_ALTERNATE_STACK)) {
			long result = install_ours(disables ? no_stack : wanted);
			if (result)
				return errno = (int)-result, -1;
		} else if (next()->sigaltstack(&wanted, NULL)) {
			return -1;
		}
		this_thread.programs = disables ? no_stack : wanted;
		this_thread.moves_handlers = moves_handlers;
	}
	if (old)
		*old = before;
	return 0;
}

WRAPPER(int, sigaltstack, const stack_t *stack, stack_t *old)
{
	return alternate_stack_change(stack, old);
}

WRAPPER(int, swapcontext, ucontext_t *from, const ucontext_t *to)
{
	uintptr_t here = (uintptr_t)__builtin_frame_address(0);
	stack_t ours = our_stack();
	if (is_on(&this_thread.programs, here) || is_on(&ours, here))
		actions_avoid_alternate_stacks();
	return next()->swapcontext(from, to);
}

// Says whether the jump starts in a handler on the program's stack.
__attribute__((noinline)) static bool prepare_to_jump(void)
{
	stack_t ours = our_stack();
	io_uring_leave_wait();
	if (!this_thread.moves_handlers || !is_on(&this_thread.programs, (uintptr_t)&ours) || preload.is_sandboxed)
		return false;
	uint64_t mask = raw_block_signals();
	signal_frame_change_stack(&ours);
	raw_restore_signals(mask);
	return true;
}

#define JUMP_WRAPPER(name) \
	WRAPPER(void, name, void *target, int value) \
	{ \
		prepare_to_jump(); \
		next()->name(target, value); \
	}

JUMP_WRAPPER(longjmp)
JUMP_WRAPPER(_longjmp)
JUMP_WRAPPER(siglongjmp)

// Its check allows a jump to a lower address only from the alternate stack that the kernel has.
WRAPPER(void, __longjmp_chk, void *target, int value)
{
	(prepare_to_jump() ? next()->longjmp : next()->__longjmp_chk)(target, value);
}
