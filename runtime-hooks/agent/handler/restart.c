// Runs in the signal handler.
//
// A sample that falls due as a thread enters a blocking call waits there. If a signal of the program's then
// wakes the call, the sample's is delivered first, and the kernel restarts the call or not by the flags of
// *our* handler. Ours always asks for a restart, and this takes that back where the program's handler would not
// have.
#include "base/cpu/raw_syscall.h"
#include "runtime-hooks/agent/state.h"

void agent_cancel_restart(ucontext_t *context)
{
	if (context_is_restarting(context))
		context_interrupt_call(context);
}

void restart_as_program_would(ucontext_t *context)
{
	uint64_t pending = 0;
	if (!context_is_restarting(context))
		return;
	raw_syscall(SYS_rt_sigpending, &pending, sizeof pending);
	for (pending &= ~KERNEL_MASK(context->uc_sigmask); pending; pending &= pending - 1) {
		int signal = __builtin_ctzll(pending) + 1;
		struct kernel_sigaction action = {0};
		raw_syscall(SYS_rt_sigaction, signal, NULL, &action, sizeof action.mask);
		if (signal == agent->settings.signal || action.handler == SIG_DFL || action.handler == SIG_IGN)
			continue;
		if (!(action.flags & SA_RESTART))
			context_interrupt_call(context);
		return;
	}
}
