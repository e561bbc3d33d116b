// The state of a stopped thread: what the unwinder starts from.
#pragma once

#include <string.h>

#include "base/common.h"
#ifdef __x86_64__
#include "unwind/arch/registers_x86_64.h"
#else
#include "unwind/arch/registers_aarch64.h"
#endif

#define REGISTER_BIT(number) (UINT64_C(1) << (number))
#define ALL_REGISTERS (REGISTER_BIT(REGISTER_COUNT) - 1)

struct registers {
	uint64_t value[REGISTER_COUNT];
	uint64_t known; // a bit for each
};

static inline bool register_is_known(const struct registers *registers, uint64_t number)
{
	return number < REGISTER_COUNT && (registers->known >> number & 1);
}

static inline void register_set(struct registers *registers, unsigned number, uint64_t value)
{
	registers->value[number] = value;
	registers->known |= REGISTER_BIT(number);
}

struct stack_copy {
	uint64_t address, size;
	const uint8_t *bytes;
};

// A thread in a signal handler may be on two stacks.
struct stack_memory {
	struct stack_copy parts[2];
};

static inline bool stack_copy_read(const struct stack_copy *copy, uint64_t address, uint64_t *word)
{
	uint64_t offset = address - copy->address;
	if (!LIKELY(copy->size >= sizeof *word && offset <= copy->size - sizeof *word))
		return false;
	memcpy(word, copy->bytes + offset, sizeof *word);
	return true;
}

// GCC would not unroll a loop, which costs every frame of a walk.
static inline bool stack_read(const struct stack_memory *memory, uint64_t address, uint64_t *word)
{
	return stack_copy_read(&memory->parts[0], address, word) ||
	       stack_copy_read(&memory->parts[1], address, word);
}

// The addresses between which a thread's stack can be read without a fault.
struct stack_bounds {
	uintptr_t low, top;
};
