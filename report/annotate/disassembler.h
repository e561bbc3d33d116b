// Machine code as text, for any of the CPUs that sonde knows, whichever it runs on.
#pragma once

#include "unwind/arch/branches.h"

struct decoded {
	uint8_t size; // at least 1
	char text[256];
	struct branch branch;
	bool is_indirect_call;
};

// `machine` is as ELF numbers it. NULL if there is no disassembler for it.
const char *architecture_name(uint64_t machine);
// Bytes that are no instruction come as data. `size` is at least 1.
struct decoded disassemble(uint64_t machine, const uint8_t *bytes, size_t size, uint64_t address);
// Without LLVM's library, aarch64's instructions come as numbers, but their branches are still known.
bool can_spell_aarch64(void);
