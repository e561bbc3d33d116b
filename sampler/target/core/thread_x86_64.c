#include <elf.h>
#include <errno.h>

#include "sampler/target/core/parts.h"

enum {
	// What else the kernel's user_regs_struct holds.
	CALL_NUMBER = REGISTER_COUNT,
	THREAD_POINTER,
	OTHER,
	// From the start of glibc's record of a thread, which the thread pointer points to.
	ROBUST_LIST_OFFSET = 736,
	// The kernel's own results, for a call that would be started again.
	FIRST_RESTART = 512,
	LAST_RESTART = 516,
};

// In the order of user_regs_struct.
static const uint8_t wide_order[] = {REGISTER_R12 + 3,
                                     REGISTER_R12 + 2,
                                     REGISTER_R12 + 1,
                                     REGISTER_R12,
                                     REGISTER_FP,
                                     REGISTER_RBX,
                                     REGISTER_R8 + 3,
                                     REGISTER_R8 + 2,
                                     REGISTER_R8 + 1,
                                     REGISTER_R8,
                                     REGISTER_RAX,
                                     REGISTER_RCX,
                                     REGISTER_RDX,
                                     REGISTER_RSI,
                                     REGISTER_RDI,
                                     CALL_NUMBER,
                                     REGISTER_PC,
                                     OTHER,
                                     OTHER,
                                     REGISTER_SP,
                                     OTHER,
                                     THREAD_POINTER};
static const uint8_t narrow_order[] = {REGISTER_RBX, REGISTER_RCX, REGISTER_RDX, REGISTER_RSI,
                                       REGISTER_RDI, REGISTER_FP,  REGISTER_RAX, OTHER,
                                       OTHER,        OTHER,        OTHER,        CALL_NUMBER,
                                       REGISTER_PC,  OTHER,        OTHER,        REGISTER_SP};
static const uint8_t wide_arguments[] = {REGISTER_RDI,    REGISTER_RSI, REGISTER_RDX,
                                         REGISTER_R8 + 2, REGISTER_R8,  REGISTER_R8 + 1};

bool core_thread_take_registers(struct core_thread *thread, struct cursor registers, bool is_32_bit)
{
	uint64_t values[OTHER + 1] = {0};
	const uint8_t *order = is_32_bit ? narrow_order : wide_order;
	for (size_t i = 0; i < (is_32_bit ? sizeof narrow_order : sizeof wide_order); i++) {
		values[order[i]] = cursor_fixed(&registers, is_32_bit ? 4 : 8);
		if (order[i] < REGISTER_COUNT)
			register_set(&thread->registers, order[i], values[order[i]]);
	}
	thread->robust_list = values[THREAD_POINTER] ? values[THREAD_POINTER] + ROBUST_LIST_OFFSET : 0;
	// Making the core has woken it. A call with any other result had ended by itself.
	uint64_t error = is_32_bit ? (uint32_t)-values[REGISTER_RAX] : -values[REGISTER_RAX];
	int number = (int)values[CALL_NUMBER];
	bool was_blocked = number >= 0 && (error == EINTR || (error >= FIRST_RESTART && error <= LAST_RESTART));
	thread->call = (struct system_call){was_blocked ? number : NO_SYSTEM_CALL, .sp = values[REGISTER_SP],
	                                    .pc = values[REGISTER_PC]};
	for (size_t i = 0; i < COUNT_OF(thread->call.arguments); i++)
		thread->call.arguments[i] = values[is_32_bit ? narrow_order[i] : wide_arguments[i]];
	return !registers.overrun;
}

// A 32-bit thread's pointer is the base of its first segment of thread-local storage.
void core_thread_take_note(struct core_thread *thread, uint32_t type, struct cursor contents)
{
	cursor_take(&contents, 4);
	uint64_t base = cursor_fixed(&contents, 4);
	if (type == NT_386_TLS && base)
		thread->robust_list = base + ROBUST_LIST_OFFSET;
}

// The registers have told.
void core_thread_find_call(UNUSED struct core_thread *thread)
{
}
