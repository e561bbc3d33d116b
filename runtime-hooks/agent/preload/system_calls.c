// syscall(), prctl() and ptrace(): ways to sandbox or trace a process, and to do what the other wrappers are
// there to see.
#include <errno.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/uio.h>

#include "base/cpu/raw_syscall.h"
#include "runtime-hooks/agent/preload/preload.h"
#include "sampler/protocol/wakers.h"

static void see_prctl(long option, long mode, long filter)
{
	// A null filter is how libraries ask whether filters exist.
	if (option == PR_SET_SECCOMP && (mode == SECCOMP_MODE_STRICT || (mode == SECCOMP_MODE_FILTER && filter)))
		sandbox_prepare_for(mode == SECCOMP_MODE_FILTER ? (const void *)filter : NULL);
}

WRAPPER(int, prctl, int option, long a, long b, long c, long d)
{
	see_prctl(option, a, b);
	return next()->prctl(option, a, b, c, d);
}

// The tracer would take a sample's SIGTRAP for the one that exec raises.
static void see_ptrace(long request)
{
	if (request == PTRACE_TRACEME && preload_owns_process())
		agent_stop();
}

WRAPPER(long, ptrace, int request, long pid, long address, long data)
{
	see_ptrace(request);
	return next()->ptrace(request, pid, address, data);
}

// Its arguments begin with the flags. Programs pass a bad pointer to ask whether the call exists.
__attribute__((noinline)) static void see_clone3(const uint64_t *arguments)
{
	uint64_t flags = 0;
	if (!preload.is_sandboxed &&
	    raw_read_own(raw_syscall(SYS_gettid), &flags, (uintptr_t)arguments, sizeof flags))
		handover_before_clone(flags);
}

__attribute__((noinline)) static long change_mask(int how, const unsigned long *set, unsigned long *old)
{
	sigset_t wide_set = {{set ? *set : 0}}, wide_old = {0};
	int failure = masks_change(how, set ? &wide_set : NULL, &wide_old);
	if (failure)
		return errno = failure, -1;
	if (old)
		*old = KERNEL_MASK(wide_old);
	return 0;
}

__attribute__((noinline)) static long change_action(const struct kernel_sigaction *action,
                                                    struct kernel_sigaction *old)
{
	struct sigaction wide = {0}, wide_old;
	if (action)
		wide = (struct sigaction){.sa_handler = action->handler,
		                          .sa_mask = {{action->mask}},
		                          .sa_flags = (int)action->flags,
		                          .sa_restorer = action->restorer};
	if (actions_change_agent_signal(action ? &wide : NULL, &wide_old))
		return -1;
	if (old)
		*old = (struct kernel_sigaction){wide_old.sa_handler, (unsigned)wide_old.sa_flags, wide_old.sa_restorer,
		                                 KERNEL_MASK(wide_old.sa_mask)};
	return 0;
}

__attribute__((noinline)) static long change_other_action(int signal, const void *action,
                                                          struct kernel_sigaction *old)
{
	long result = next()->syscall(SYS_rt_sigaction, signal, (long)action, (long)old, sizeof old->mask, 0, 0);
	if (result == 0)
		old->handler = handlers_behind(old->handler);
	return result;
}

WRAPPER(long, syscall, long number, long a, long b, long c, long d, long e, long f)
{
	switch (preload.signal ? number : -1) {
	case SYS_futex:
		if (((int)b & FUTEX_CMD_MASK) == FUTEX_WAKE || ((int)b & FUTEX_CMD_MASK) == FUTEX_WAKE_BITSET)
			agent_note_wake(waker_key_of_futex((uint64_t)a));
		break;
	case SYS_prctl: see_prctl((int)a, b, c); break;
	case SYS_clone: handover_before_clone((uint64_t)a); break;
	case SYS_clone3: see_clone3((const uint64_t *)a); break;
	case SYS_unshare: handover_before_unshare((uint64_t)a); break;
	case SYS_setns: handover_before_unshare((int)b ? (unsigned)b : CLONE_NEWNET); break;
	case SYS_ptrace: see_ptrace(a); break;
	case SYS_seccomp:
		if (((int)a == SECCOMP_SET_MODE_STRICT && !(int)b) || ((int)a == SECCOMP_SET_MODE_FILTER && c))
			sandbox_prepare_for((const void *)c);
		break;
	case SYS_rt_sigprocmask:
		// Libraries pass a bad `how` to ask the kernel whether an address is readable.
		if ((unsigned)a <= SIG_SETMASK && d == sizeof(long))
			return change_mask((int)a, (const void *)b, (void *)c);
		break;
	case SYS_rt_sigaction:
		if ((int)a == preload.signal && d == sizeof(long))
			return change_action((const void *)b, (void *)c);
		if (c && d == sizeof(long))
			return change_other_action((int)a, (const void *)b, (void *)c);
		break;
	case SYS_io_uring_enter: return io_uring_enter_unsampled(a, b, c, d, e, f);
	case SYS_sigaltstack: return alternate_stack_change((const void *)a, (void *)b);
	case SYS_execve: return exec_at(AT_FDCWD, (const char *)a, (char *const *)b, (char *const *)c, 0);
	case SYS_execveat: return exec_at((int)a, (const char *)b, (char *const *)c, (char *const *)d, (int)e);
	default: break;
	}
	return next()->syscall(number, a, b, c, d, e, f);
}
