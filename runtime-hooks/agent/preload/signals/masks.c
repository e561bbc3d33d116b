// The agent's signal is never really blocked. libc sees to that for the one that it reserves. The program can
// block SIGTRAP, and reads back what it set.
//
// Masks also change where no wrapper sees it: on entry to a handler, in siglongjmp, in setcontext. So the
// pretended bit is not stored. It is that of a twin signal in the kernel's own mask, and only whether the two
// differ is stored. Nearly every mask treats them alike.
#include <errno.h>

#include "base/cpu/raw_syscall.h"
#include "runtime-hooks/agent/preload/preload.h"

enum { TWIN = SIGPWR, KERNEL_MASK_SIZE = 8 };

static THREAD_LOCAL struct {
	bool differs_from_twin;
	bool is_holding; // the signal is really blocked, because one of the program's own is pending
} this_thread;

static void set_member(sigset_t *set, int signal, bool is_member)
{
	(is_member ? sigaddset : sigdelset)(set, signal);
}

static sigset_t real_mask(void)
{
	sigset_t mask = {0};
	raw_syscall(SYS_rt_sigprocmask, SIG_BLOCK, NULL, &mask, KERNEL_MASK_SIZE);
	return mask;
}

static void block_really(bool blocked)
{
	uint64_t only_ours = signal_bit(preload.signal);
	raw_syscall(SYS_rt_sigprocmask, blocked ? SIG_BLOCK : SIG_UNBLOCK, &only_ours, NULL, KERNEL_MASK_SIZE);
}

bool masks_block_agent_signal(const sigset_t *real)
{
	return sigismember(real, preload.signal) || sigismember(real, TWIN) != this_thread.differs_from_twin;
}

void masks_take_over(void)
{
	sigset_t mask = real_mask();
	bool is_blocked = KERNEL_MASK(mask) & signal_bit(preload.signal);
	this_thread.differs_from_twin = is_blocked != sigismember(&mask, TWIN);
	if (is_blocked)
		block_really(false);
}

bool masks_reveal(void)
{
	if (!preload_shares_signal() || preload.is_sandboxed)
		return false;
	sigset_t mask = real_mask();
	if (sigismember(&mask, preload.signal) || !masks_block_agent_signal(&mask))
		return false;
	block_really(true);
	return true;
}

void masks_unblock_samples(void)
{
	block_really(false);
}

void masks_discard_samples(void)
{
	uint64_t ours = signal_bit(preload.signal);
	if (!preload_uses_libcs_signal() || !(KERNEL_MASK(real_mask()) & ours))
		return;
	while (raw_syscall(SYS_rt_sigtimedwait, &ours, NULL, &(struct timespec){0}, KERNEL_MASK_SIZE) > 0)
		;
	block_really(false);
}

void masks_enter_handler(sigset_t *mask, bool blocked)
{
	// While the two are alike, the twin carries the bit, and a jump out of the handler takes it back.
	if (blocked && !this_thread.differs_from_twin)
		sigaddset(mask, TWIN);
	sigdelset(mask, preload.signal);
}

void masks_hold(const siginfo_t *info, ucontext_t *context)
{
	long pid = raw_syscall(SYS_getpid), tid = raw_syscall(SYS_gettid);
	// Otherwise the program would find a sample's signal pending too.
	if (pid == preload.pid) {
		agent_pause_thread();
		raw_syscall(SYS_rt_sigtimedwait, &(uint64_t){signal_bit(preload.signal)}, NULL, &(struct timespec){0},
		            KERNEL_MASK_SIZE);
		this_thread.is_holding = true;
	}
	sigaddset(&context->uc_sigmask, preload.signal);
	if (info->si_code == SI_TKILL)
		raw_syscall(SYS_rt_tgsigqueueinfo, pid, tid, preload.signal, info);
	else if (raw_syscall(SYS_rt_sigqueueinfo, tid, preload.signal, info))
		raw_syscall(SYS_kill, pid, preload.signal);
}

void masks_note_delivery(const ucontext_t *context)
{
	if (!this_thread.is_holding || sigismember(&context->uc_sigmask, preload.signal) || !preload_owns_process())
		return;
	this_thread.is_holding = false;
	agent_resume_thread();
}

// Goes back to sampling once the program has taken its signal.
static void stop_holding_if_done(void)
{
	sigset_t pending = {0};
	if (!this_thread.is_holding || !preload_owns_process())
		return;
	raw_syscall(SYS_rt_sigpending, &pending, KERNEL_MASK_SIZE);
	if (sigismember(&pending, preload.signal))
		return;
	this_thread.is_holding = false;
	block_really(false);
	if (!this_thread.is_holding)
		agent_resume_thread();
}

int masks_change(int how, const sigset_t *set, sigset_t *old)
{
	int signal = preload.signal;
	// A handler on a small stack has the signal blocked, and may have left by a longjmp that restores no mask.
	if (preload_uses_libcs_signal() && set && how == SIG_UNBLOCK && actions_has_small_stacks())
		block_really(false);
	// musl leaves its signals out of sigfillset, but blocks them if they were put in by other means.
	if (libc_is_musl() && preload_uses_libcs_signal() && set && how != SIG_UNBLOCK)
		return next()->pthread_sigmask(how, &(sigset_t){{KERNEL_MASK(*set) & ~signal_bit(signal)}}, old);
	if (!preload_shares_signal() || (set && how != SIG_BLOCK && how != SIG_UNBLOCK && how != SIG_SETMASK))
		return next()->pthread_sigmask(how, set, old);
	sigset_t before = real_mask();
	set_member(&before, signal, masks_block_agent_signal(&before));
	if (set) {
		sigset_t after = *set;
		if (how != SIG_SETMASK) {
			after = before;
			KERNEL_MASK(after) = how == SIG_BLOCK ? KERNEL_MASK(before) | KERNEL_MASK(*set)
			                                      : KERNEL_MASK(before) & ~KERNEL_MASK(*set);
		}
		bool differs = sigismember(&after, signal) != sigismember(&after, TWIN);
		// A child of vfork shares this variable with its parent, and has no clocks, so its mask is simply real.
		bool is_real = differs != this_thread.differs_from_twin && !preload_owns_process();
		if (!is_real)
			this_thread.differs_from_twin = differs;
		if (!is_real && !this_thread.is_holding)
			sigdelset(&after, signal);
		next()->pthread_sigmask(SIG_SETMASK, &after, NULL);
	}
	if (old)
		KERNEL_MASK(*old) = KERNEL_MASK(before);
	stop_holding_if_done();
	return 0;
}

WRAPPER(int, pthread_sigmask, int how, const sigset_t *set, sigset_t *old)
{
	return masks_change(how, set, old);
}

WRAPPER(int, sigprocmask, int how, const sigset_t *set, sigset_t *old)
{
	int failure = masks_change(how, set, old);
	return failure ? (errno = failure, -1) : 0;
}

WRAPPER(int, sigwait, const sigset_t *set, int *signal)
{
	int result = next()->sigwait(set, signal);
	stop_holding_if_done();
	return result;
}

WRAPPER(int, sigtimedwait, const sigset_t *set, siginfo_t *info, const struct timespec *timeout)
{
	int result = next()->sigtimedwait(set, info, timeout);
	stop_holding_if_done();
	return result;
}

WRAPPER(int, sigwaitinfo, const sigset_t *set, siginfo_t *info)
{
	return wrapper_sigtimedwait(set, info, NULL);
}
