// The number is in X0, and the rounds that are left are on the stack, below the return address.
#pragma once

#include "word.h"

static void put_instruction(struct word *word, uint32_t instruction)
{
	put(word, &instruction, sizeof instruction);
}

static void put_in_x9(struct word *word, uint64_t value)
{
	for (uint32_t part = 0; part < 4 && (!part || value >> 16 * part); part++) // movz, movk
		put_instruction(word, (part ? 0xf2800009 : 0xd2800009) | part << 21 |
		                          (uint32_t)(value >> 16 * part & 0xffff) << 5);
}

static void emit_entry(struct word *word, uint32_t rounds)
{
	put_row(word, 0, 0);
	put_in_x9(word, rounds);
	put_instruction(word, 0xa9bf7be9); // stp x9, x30, [sp, #-16]!
	put_row(word, 16, -8);
}

static void emit_arithmetic(struct word *word, int multiplies, uint32_t operand)
{
	put_in_x9(word, operand);
	put_instruction(word, multiplies ? 0x9b097c00 : 0x8b090000); // mul or add x0, x0, x9
}

static void emit_call(struct word *word, const struct word *callee)
{
	put_in_x9(word, (uintptr_t)&callee->entry);
	put_instruction(word, 0xf9400129); // ldr x9, [x9]
	put_instruction(word, 0xd63f0120); // blr x9
}

static void emit_exit(struct word *word, size_t loop)
{
	put_instruction(word, 0xf94003e9);                                                         // ldr x9, [sp]
	put_instruction(word, 0xd1000529);                                                         // sub x9, x9, #1
	put_instruction(word, 0xf90003e9);                                                         // str x9, [sp]
	put_instruction(word, 0xb5000009 | ((uint32_t)(loop - word->length) >> 2 & 0x7ffff) << 5); // cbnz x9
	put_instruction(word, 0xa8c17be9); // ldp x9, x30, [sp], #16
	put_row(word, 0, 0);
	put_instruction(word, 0xd65f03c0); // ret
}
