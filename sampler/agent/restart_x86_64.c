// Runs in the signal handler.
//
// A sample that falls due as a thread enters a blocking call waits there. If a signal of the program's then
// wakes the call, the sample's is delivered first, and the kernel restarts the call or not by the flags of
// *our* handler. Ours always asks for a restart, and this takes that back where the program's handler would not
// have.
#include <errno.h>
#include <linux/futex.h>

#include "base/raw_syscall.h"
#include "sampler/agent/state.h"

enum { SYSCALL_LENGTH = 2 };

// These are restarted whatever a handler's flags, and never fail with EINTR.
static bool always_restarts(const greg_t *registers)
{
	greg_t call = registers[REG_RAX], operation = registers[REG_RSI] & FUTEX_CMD_MASK;
	if (call == SYS_futex)
		return operation != FUTEX_WAIT && operation != FUTEX_WAIT_BITSET;
	return call == SYS_clone || call == SYS_clone3 || call == SYS_fork || call == SYS_vfork ||
	       call == SYS_execve || call == SYS_execveat || call == SYS_ptrace;
}

// `syscall` leaves its return address in RCX and the flags in R11, and the kernel has moved RIP back.
static bool is_restarting(const greg_t *registers)
{
	return registers[REG_RCX] - registers[REG_RIP] == SYSCALL_LENGTH &&
	       registers[REG_R11] == registers[REG_EFL] && !always_restarts(registers);
}

void agent_cancel_restart(ucontext_t *context)
{
	greg_t *registers = context->uc_mcontext.gregs;
	if (is_restarting(registers)) {
		registers[REG_RAX] = -EINTR;
		registers[REG_RIP] += SYSCALL_LENGTH;
	}
}

void restart_as_program_would(ucontext_t *context)
{
	uint64_t pending = 0;
	if (!is_restarting(context->uc_mcontext.gregs))
		return;
	raw_syscall(SYS_rt_sigpending, &pending, sizeof pending);
	for (pending &= ~context->uc_sigmask.__val[0]; pending; pending &= pending - 1) {
		int signal = __builtin_ctzll(pending) + 1;
		struct kernel_sigaction action = {0};
		raw_syscall(SYS_rt_sigaction, signal, NULL, &action, sizeof action.mask);
		if (signal == agent->signal || action.handler == SIG_DFL || action.handler == SIG_IGN)
			continue;
		if (!(action.flags & SA_RESTART))
			agent_cancel_restart(context);
		return;
	}
}
