// Where a branch leads, for any of the CPUs that sonde knows, whichever it runs on.
#pragma once

#include <elf.h>

#include "base/common.h"

struct branch {
	enum branch_kind { BRANCH_NONE, BRANCH_JUMP, BRANCH_CALL, BRANCH_THROUGH_SLOT } kind;
	uint64_t target; // for BRANCH_THROUGH_SLOT, where the pointer lies
};

// `machine` is as ELF numbers it. On x86 this knows only the forms with a 32-bit displacement and no prefix.
struct branch far_branch_at(uint64_t machine, const uint8_t *bytes, size_t size, uint64_t address);
