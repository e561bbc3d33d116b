// Installs handlers by the system call, since libc refuses to for the signals that it reserves.
#include "runtime-hooks/agent/agent.h"

// SA_RESTORER, which libc's headers keep to themselves.
enum { HAS_RESTORER = 0x04000000 };

static long change_action(int signal, const struct kernel_sigaction *action, struct kernel_sigaction *old)
{
	return raw_syscall(SYS_rt_sigaction, signal, action, old, sizeof old->mask);
}

// Debuggers and unwinders know a signal frame by libc's own restorer. libc gives that away when it sets an
// action, here one that is set already.
static struct kernel_sigaction action_like_libcs(void)
{
	static struct kernel_sigaction model;
	static bool is_known;
	struct kernel_sigaction before = {0};
	struct sigaction same;
	if (!is_known && change_action(SIGIO, NULL, &before) == 0 && sigaction(SIGIO, NULL, &same) == 0) {
		sigaction(SIGIO, &same, NULL);
		change_action(SIGIO, &before, &model);
		is_known = true;
	}
	return (struct kernel_sigaction){.flags = model.flags & HAS_RESTORER, .restorer = model.restorer};
}

void agent_install_handler(int signal, signal_handler *handler, int flags)
{
	struct kernel_sigaction action = action_like_libcs();
	action.handler = (void *)handler;
	action.flags |= SA_SIGINFO | SA_RESTART | (unsigned)flags;
	// libc's own signals too: cancellation must not unwind out of a half-written sample.
	action.mask = UINT64_MAX;
	change_action(signal, &action, NULL);
}

void agent_sigio_guard(int signal, siginfo_t *info, UNUSED void *context)
{
	if (info->si_code == SI_KERNEL)
		return;
	change_action(signal, &(struct kernel_sigaction){SIG_DFL}, NULL);
	raw_syscall(SYS_rt_tgsigqueueinfo, raw_syscall(SYS_getpid), raw_syscall(SYS_gettid), signal, info);
}

void agent_guard_sigio(void)
{
	struct kernel_sigaction present = {SIG_IGN};
	change_action(SIGIO, NULL, &present);
	if (present.handler == SIG_DFL)
		agent_install_handler(SIGIO, agent_sigio_guard, SA_ONSTACK);
}
