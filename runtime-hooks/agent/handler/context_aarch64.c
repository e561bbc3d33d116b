// Runs in the signal handler.
#include <errno.h>
#include <linux/futex.h>

#include "base/cpu/raw_syscall.h"
#include "runtime-hooks/agent/state.h"

#define SVC 0xd4000001
enum { INSTRUCTION = 4, CALL_NUMBER = 8 };

void context_copy_registers(const ucontext_t *context, uint64_t registers[REGISTER_COUNT])
{
	raw_copy(registers, context->uc_mcontext.regs, sizeof context->uc_mcontext.regs);
	registers[REGISTER_SP] = context->uc_mcontext.sp;
	registers[REGISTER_PC] = context->uc_mcontext.pc;
}

uintptr_t context_sp(const ucontext_t *context)
{
	return context->uc_mcontext.sp;
}

// Code need not be readable.
static bool is_system_call(uintptr_t address)
{
	uint32_t instruction = 0;
	raw_read_own(raw_syscall(SYS_gettid), &instruction, address, INSTRUCTION);
	return instruction == SVC;
}

// A fault leaves no mark here. A call that will be restarted has the PC moved back.
bool context_leaves_kernel(const ucontext_t *context)
{
	return is_system_call(context->uc_mcontext.pc - INSTRUCTION) || is_system_call(context->uc_mcontext.pc);
}

// A call that is about to be made for the first time looks the same, so this is only for those whose callers
// have to expect EINTR.
bool context_is_restarting(const ucontext_t *context)
{
	uint64_t operation = context->uc_mcontext.regs[1] & (unsigned)FUTEX_CMD_MASK;
	switch (context->uc_mcontext.regs[CALL_NUMBER]) {
	case SYS_futex:
		return (operation == FUTEX_WAIT || operation == FUTEX_WAIT_BITSET) &&
		       is_system_call(context->uc_mcontext.pc);
		// clang-format off
	case SYS_read: case SYS_readv: case SYS_write: case SYS_writev: case SYS_ioctl: case SYS_openat: case SYS_wait4:
	case SYS_waitid: case SYS_accept: case SYS_accept4: case SYS_connect: case SYS_recvfrom: case SYS_recvmsg:
	case SYS_recvmmsg: case SYS_sendto: case SYS_sendmsg: case SYS_sendmmsg: case SYS_flock: case SYS_fcntl:
	case SYS_mq_timedreceive: case SYS_mq_timedsend: case SYS_splice: case SYS_sendfile: case SYS_getrandom:
		// clang-format on
		return is_system_call(context->uc_mcontext.pc);
	default: return false;
	}
}

void context_interrupt_call(ucontext_t *context)
{
	context->uc_mcontext.regs[0] = (uint64_t)-EINTR;
	context->uc_mcontext.pc += INSTRUCTION;
}
