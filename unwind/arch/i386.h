// 32-bit x86, whose programs an x86-64 kernel also runs.
#pragma once

#include <elf.h>

#include "unwind/arch/machine.h"

enum { RUNS_I386 = NATIVE_ELF_MACHINE == EM_X86_64, I386_WORD = 4 };

// DWARF's numbering.
enum { I386_EAX, I386_ECX, I386_EDX, I386_EBX, I386_SP, I386_FP, I386_ESI, I386_EDI, I386_PC, I386_REGISTERS };

static inline bool i386_stack_read(const struct stack_memory *memory, uint32_t address, uint64_t *word)
{
	for (const struct stack_copy *copy = memory->parts; copy < memory->parts + COUNT_OF(memory->parts);
	     copy++) {
		uint32_t value;
		if (copy->size >= sizeof value && address - copy->address <= copy->size - sizeof value) {
			memcpy(&value, copy->bytes + (address - copy->address), sizeof value);
			*word = value;
			return true;
		}
	}
	return false;
}
