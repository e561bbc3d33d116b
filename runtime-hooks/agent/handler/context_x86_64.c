// Runs in the signal handler.
#include <errno.h>
#include <linux/futex.h>
#include <sys/syscall.h>

#include "runtime-hooks/agent/state.h"

enum { SYSCALL_LENGTH = 2 };

void context_copy_registers(const ucontext_t *context, uint64_t registers[REGISTER_COUNT])
{
	static const uint8_t in_dwarf_order[REGISTER_COUNT] = {
	    REG_RAX, REG_RDX, REG_RCX, REG_RBX, REG_RSI, REG_RDI, REG_RBP, REG_RSP, REG_R8,
	    REG_R9,  REG_R10, REG_R11, REG_R12, REG_R13, REG_R14, REG_R15, REG_RIP,
	};
	for (int i = 0; i < REGISTER_COUNT; i++)
		registers[i] = (uint64_t)context->uc_mcontext.gregs[in_dwarf_order[i]];
}

uintptr_t context_sp(const ucontext_t *context)
{
	return (uintptr_t)context->uc_mcontext.gregs[REG_RSP];
}

bool context_leaves_kernel(const ucontext_t *context)
{
	enum { RESUME_FLAG = 1 << 16 };
	const greg_t *registers = context->uc_mcontext.gregs;
	// `syscall` leaves its return address in RCX. A call that will be restarted has RIP moved back.
	uint64_t ahead = (uint64_t)registers[REG_RCX] - (uint64_t)registers[REG_RIP];
	// A fault sets the resume flag.
	return ahead == 0 || ahead == SYSCALL_LENGTH || (registers[REG_EFL] & RESUME_FLAG);
}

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
bool context_is_restarting(const ucontext_t *context)
{
	const greg_t *registers = context->uc_mcontext.gregs;
	return registers[REG_RCX] - registers[REG_RIP] == SYSCALL_LENGTH &&
	       registers[REG_R11] == registers[REG_EFL] && !always_restarts(registers);
}

void context_interrupt_call(ucontext_t *context)
{
	context->uc_mcontext.gregs[REG_RAX] = -EINTR;
	context->uc_mcontext.gregs[REG_RIP] += SYSCALL_LENGTH;
}
