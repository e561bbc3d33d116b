// Walks the stack of a 32-bit x86 program.
#pragma once

#include "unwind/arch/i386.h"
#include "unwind/walk.h"

// An emulator maps 32-bit code too, but has its own stack above 4 GB.
static inline bool runs_i386_code(const struct space *space, const struct registers *registers)
{
	return RUNS_I386 && space->has_i386_code && registers->value[REGISTER_SP] <= UINT32_MAX;
}

// As walk_stack, with the registers in their 64-bit numbering. Defined only if RUNS_I386.
void i386_walk_stack(struct walk *walk, const struct space *space, const struct registers *registers,
                     const struct stack_memory *memory);
