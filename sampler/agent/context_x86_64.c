// Runs in the signal handler.
#include "sampler/agent/state.h"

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
	enum { RESUME_FLAG = 1 << 16, SYSCALL_LENGTH = 2 };
	const greg_t *registers = context->uc_mcontext.gregs;
	// `syscall` leaves its return address in RCX. A call that will be restarted has RIP moved back.
	uint64_t ahead = (uint64_t)registers[REG_RCX] - (uint64_t)registers[REG_RIP];
	// A fault sets the resume flag.
	return ahead == 0 || ahead == SYSCALL_LENGTH || (registers[REG_EFL] & RESUME_FLAG);
}
