// How to get from a frame of a 32-bit x86 program to its caller. CFA is the caller's stack pointer.
#pragma once

#include "unwind/arch/i386.h"
#include "unwind/cfi/expression.h"
#include "unwind/code.h"

// The other bases are the registers.
enum { BASE_CFA = I386_REGISTERS, BASE_UNKNOWN };

// base + offset, or the word at that address plus the addend.
struct i386_value {
	uint8_t base;
	bool is_loaded;
	uint32_t offset, addend;
};

enum i386_row_kind {
	I386_ROW_NONE,
	I386_ROW_CALL,
	I386_ROW_GUESS,  // right only if the function's calls return, and leave their arguments on the stack
	I386_ROW_SIGNAL, // the caller was interrupted
	I386_ROW_ROOT,
	I386_ROW_FALSE_RETURN, // no call precedes the address, so the step that led here was wrong
};

// Each value is in terms of the frame's own registers. An expression that is not empty replaces its value.
struct i386_row {
	enum i386_row_kind kind;
	bool is_trampoline; // the return address is its first byte
	struct i386_value cfa, registers[I386_REGISTERS];
	struct expression cfa_expression, expressions[I386_REGISTERS];
};

// A row in which the return address is just below the CFA, and the other registers are unchanged.
static inline struct i386_row i386_plain_row(enum i386_row_kind kind, struct i386_value cfa)
{
	struct i386_row row = {kind, .cfa = cfa};
	for (unsigned i = 0; i < I386_REGISTERS; i++)
		row.registers[i].base = (uint8_t)i;
	row.registers[I386_SP].base = BASE_CFA;
	row.registers[I386_PC] = (struct i386_value){BASE_CFA, true, (uint32_t)-I386_WORD};
	return row;
}

// A row is valid until either function is next called for the same code.
const struct i386_row *i386_row_at(struct code *code, uint64_t offset, bool is_return_address);
// For an interrupted instruction, by the code alone.
const struct i386_row *i386_row_without_cfi(struct code *code, uint64_t offset);
