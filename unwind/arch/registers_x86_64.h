#pragma once

#define NATIVE_ELF_MACHINE EM_X86_64

// DWARF's numbering.
enum {
	REGISTER_RAX,
	REGISTER_RDX,
	REGISTER_RCX,
	REGISTER_RBX,
	REGISTER_RSI,
	REGISTER_RDI,
	REGISTER_FP,
	REGISTER_SP,
	REGISTER_R8,
	REGISTER_R12 = 12,
	REGISTER_PC = 16,
	REGISTER_COUNT,
	REGISTER_RETURN = REGISTER_PC, // the column of CFI
};

enum {
	CALLEE_SAVED_REGISTERS = 1 << REGISTER_RBX | 1 << REGISTER_FP | 0xf << REGISTER_R12,
	HAS_LINK_REGISTER = false,
	// A function may use this much below its stack pointer.
	RED_ZONE = 128,
	WORD = 8,
};

// From perf's numbering. One that the unwinder does not use gives REGISTER_COUNT.
static inline unsigned register_of_perf(unsigned number)
{
	enum { PERF_R8 = 16, PERF_R15 = 23 };
	static const uint8_t first[] = {REGISTER_RAX, REGISTER_RBX, REGISTER_RCX, REGISTER_RDX, REGISTER_RSI,
	                                REGISTER_RDI, REGISTER_FP,  REGISTER_SP,  REGISTER_PC};
	return number < COUNT_OF(first)                  ? first[number]
	       : number >= PERF_R8 && number <= PERF_R15 ? number - PERF_R8 + REGISTER_R8
	                                                 : REGISTER_COUNT;
}

static inline uint64_t plain_address(uint64_t return_address)
{
	return return_address;
}

// push %rbp; mov %rsp, %rbp
#define FRAME_POINTER_SETUP "\x55\x48\x89\xe5"
