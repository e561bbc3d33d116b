// The headers of an ELF file as a process has them in its memory, which outlasts the file.
#pragma once

#include <gelf.h>

#include "base/common.h"

enum { MOST_LOADED_SEGMENTS = 64 };

struct loaded_elf {
	bool is_32_bit;
	uint64_t bias;
	GElf_Phdr segments[MOST_LOADED_SEGMENTS];
	size_t count;
};

// `address` is where the file's first byte is mapped.
bool loaded_elf_read(struct loaded_elf *elf, int pid, uint64_t address);
// The first of that type, or NULL.
const GElf_Phdr *loaded_elf_segment(const struct loaded_elf *elf, uint32_t type);
// In hexadecimal, or "". The caller frees it.
char *loaded_elf_build_id(const struct loaded_elf *elf, int pid);
