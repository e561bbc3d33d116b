#include <elf.h>
#include <errno.h>

#include "sampler/target/core/parts.h"

// glibc's record of a thread ends at the thread pointer.
enum { ROBUST_LIST_BEFORE_POINTER = 1280, REGISTER_OF_CALL_NUMBER = 8, INSTRUCTION = 4 };

bool core_thread_take_registers(struct core_thread *thread, struct cursor registers, UNUSED bool is_32_bit)
{
	const uint64_t *values = thread->registers.value;
	for (unsigned i = 0; i < REGISTER_COUNT; i++)
		register_set(&thread->registers, i, cursor_fixed(&registers, WORD));
	thread->call = (struct system_call){NO_SYSTEM_CALL, .sp = values[REGISTER_SP], .pc = values[REGISTER_PC]};
	memcpy(thread->call.arguments, values, sizeof thread->call.arguments);
	return !registers.overrun;
}

void core_thread_take_note(struct core_thread *thread, uint32_t type, struct cursor contents)
{
	if (type == NT_ARM_TLS)
		thread->robust_list = saturating_sub(cursor_fixed(&contents, WORD), ROBUST_LIST_BEFORE_POINTER);
}

static bool is_system_call(uint64_t address)
{
	uint32_t instruction;
	return target_read_memory(CORE_PID, address, &instruction, INSTRUCTION) == INSTRUCTION &&
	       instruction == 0xd4000001; // svc #0
}

// Making the core has woken it. The kernel has set it back to a call that would be started again. One that
// would fail has lost its first argument.
void core_thread_find_call(struct core_thread *thread)
{
	struct system_call *call = &thread->call;
	int number = (int)thread->registers.value[REGISTER_OF_CALL_NUMBER];
	if (number >= 0 &&
	    (is_system_call(call->pc) || (-call->arguments[0] == EINTR && is_system_call(call->pc - INSTRUCTION))))
		call->number = number;
}
