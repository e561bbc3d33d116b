// io_uring_enter runs a thread's deferred work while it waits, and with it the work that sends a CPU timer's
// signal. So it is the only system call that a sample's signal can interrupt.
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>

#include "runtime-hooks/agent/preload/preload.h"

// IORING_ENTER_*, which older headers lack.
enum { GETS_EVENTS = 1, HAS_EXTENDED_ARGUMENT = 8, HAS_REGISTERED_RING = 16, ALL_FLAGS = 255 };

static THREAD_LOCAL bool blocks_samples;

// libc cancels such a thread by the samples' signal, so that must stay unblocked.
static bool has_async_cancellation(void)
{
	int type;
	pthread_setcanceltype(PTHREAD_CANCEL_DEFERRED, &type);
	pthread_setcanceltype(type, NULL);
	return type != PTHREAD_CANCEL_DEFERRED;
}

void io_uring_leave_wait(void)
{
	if (blocks_samples && !preload.is_sandboxed)
		masks_unblock_samples();
	blocks_samples = false;
}

long io_uring_enter_unsampled(long ring, long to_submit, long to_await, long flags, long argument, long size)
{
	if (!(flags & GETS_EVENTS) || !(unsigned)to_await || preload.is_sandboxed || has_async_cancellation())
		return next()->syscall(SYS_io_uring_enter, ring, to_submit, to_await, flags, argument, size);
	uint64_t ours = signal_bit(preload.signal), mask = 0;
	int saved_errno = errno;
	long result;
	struct deliveries before;
	blocks_samples = true;
	raw_syscall(SYS_rt_sigprocmask, SIG_BLOCK, &ours, &mask, sizeof mask);
	// A mask in the argument lets the signal through again.
	do {
		before = deliveries;
		errno = saved_errno;
		result = next()->syscall(SYS_io_uring_enter, ring, to_submit, to_await, flags, argument, size);
	} while (result < 0 && errno == EINTR && waits_only_sampled_since(before));
	// Through libc, so that the call's samples show the same function as it does.
	next()->syscall(SYS_rt_sigprocmask, SIG_SETMASK, (long)&mask, 0, sizeof mask, 0, 0);
	blocks_samples = false;
	return result;
}

#ifdef __x86_64__

static bool is_ring(int descriptor)
{
	char link[32], target[32] = "";
	snprintf(link, sizeof link, "/proc/self/fd/%d", descriptor);
	raw_syscall(SYS_readlinkat, AT_FDCWD, link, target, sizeof target - 1);
	return strcmp(target, "anon_inode:[io_uring]") == 0;
}

// Whether `mov $SYS_io_uring_enter, %eax` comes shortly before.
static bool loads_call_number(uintptr_t end)
{
	static const uint8_t load[] = {0xb8, SYS_io_uring_enter & 0xff, SYS_io_uring_enter >> 8, 0, 0};
	uint8_t code[48] = {0};
	raw_read_own(preload.pid, code, end - sizeof code, sizeof code);
	return memmem(code, sizeof code, load, sizeof load) != NULL;
}

// The arguments are still in their registers, but the result has replaced the call's number.
void io_uring_resume_wait(ucontext_t *context, bool follows_handler)
{
	enum { SYSCALL_LENGTH = 2 };
	greg_t *registers = context->uc_mcontext.gregs;
	int ring = (int)registers[REG_RDI];
	unsigned submitted = (unsigned)registers[REG_RSI], to_await = (unsigned)registers[REG_RDX],
	         flags = (unsigned)registers[REG_R10];
	// A call that has submitted something returns the count, however its wait ended. An uninterrupted wait
	// leaves at least one completion unless it timed out, but after IORING_OP_TIMEOUT maybe fewer than it asked
	// for. So the retry waits for one.
	bool has_failed = registers[REG_RAX] == -EINTR,
	     may_be_short = submitted && registers[REG_RAX] == submitted && !(flags & HAS_EXTENDED_ARGUMENT);
	if (registers[REG_RCX] != registers[REG_RIP] || !(has_failed || may_be_short) || !to_await ||
	    !(flags & GETS_EVENTS) || flags > ALL_FLAGS || follows_handler ||
	    !(flags & HAS_REGISTERED_RING ? loads_call_number((uintptr_t)registers[REG_RIP]) : is_ring(ring)) ||
	    handlers_has_unknown())
		return;
	uint64_t pending = 0, mask = KERNEL_MASK(context->uc_sigmask);
	raw_syscall(SYS_rt_sigpending, &pending, sizeof pending);
	if (pending & ~mask & ~signal_bit(preload.signal))
		return;
	if (has_failed) {
		registers[REG_RAX] = SYS_io_uring_enter;
		registers[REG_RIP] -= SYSCALL_LENGTH;
		return;
	}
	raw_restore_signals(mask | signal_bit(preload.signal));
	raw_syscall(SYS_io_uring_enter, ring, 0, 1, flags, registers[REG_R8], registers[REG_R9]);
}

#else

// The call cannot be restarted: its result has overwritten its first argument.
void io_uring_resume_wait(UNUSED ucontext_t *context, UNUSED bool follows_handler)
{
}

#endif
