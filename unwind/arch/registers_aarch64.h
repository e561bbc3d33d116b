#pragma once

#define NATIVE_ELF_MACHINE EM_AARCH64

// DWARF's numbering, which is also the kernel's.
enum { REGISTER_X19 = 19, REGISTER_FP = 29, REGISTER_RETURN, REGISTER_SP, REGISTER_PC, REGISTER_COUNT };

enum {
	CALLEE_SAVED_REGISTERS = 0x7ff << REGISTER_X19,
	HAS_LINK_REGISTER = true,
	RED_ZONE = 0,
	WORD = 8,
};

// From perf's numbering. One that the unwinder does not use gives REGISTER_COUNT.
static inline unsigned register_of_perf(unsigned number)
{
	return number < REGISTER_COUNT ? number : REGISTER_COUNT;
}

// Takes off the code of pointer authentication. The instruction does nothing on a CPU without that.
static inline uint64_t plain_address(uint64_t return_address)
{
	register uint64_t link __asm__("x30") = return_address;
	__asm__("hint #7" : "+r"(link)); // xpaclri
	return link;
}

// stp x29, x30, [sp, #-16]!
#define FRAME_POINTER_SETUP "\xfd\x7b\xbf\xa9"
