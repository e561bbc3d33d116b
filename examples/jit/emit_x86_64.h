// The number is in RDI, and the rounds that are left are on the stack.
#pragma once

#include "word.h"

#define PUT(word, text) put(word, text, sizeof(text) - 1)

static void emit_entry(struct word *word, uint32_t rounds)
{
	put_row(word, 8, 0);
	PUT(word, "\x68"); // push imm32
	put(word, &rounds, sizeof rounds);
	put_row(word, 16, 0);
}

static void emit_arithmetic(struct word *word, int multiplies, uint32_t operand)
{
	put(word, multiplies ? "\x48\x69\xff" : "\x48\x81\xc7", 3); // imul or add rdi, imm32
	put(word, &operand, sizeof operand);
}

static void emit_call(struct word *word, const struct word *callee)
{
	uintptr_t slot = (uintptr_t)&callee->entry;
	PUT(word, "\x48\xb8"); // mov rax, imm64
	put(word, &slot, sizeof slot);
	PUT(word, "\xff\x10\x48\x89\xc7"); // call [rax]; mov rdi, rax
}

static void emit_exit(struct word *word, size_t loop)
{
	PUT(word, "\xff\x0c\x24\x0f\x85"); // dec dword [rsp]; jnz rel32
	int32_t distance = (int32_t)loop - (int32_t)word->length - 4;
	put(word, &distance, sizeof distance);
	PUT(word, "\x48\x89\xf8\x59"); // mov rax, rdi; pop rcx
	put_row(word, 8, 0);
	PUT(word, "\xc3");
}
