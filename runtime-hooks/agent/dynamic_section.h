// Reads a loaded module's symbols and relocations. Unlike dlsym, this takes no lock, allocates nothing and
// leaves no error behind.
#pragma once

#include <link.h>

#include "base/common.h"

struct relocations {
	const Elf64_Rela *items;
	size_t count;
};

struct dynamic_section {
	uintptr_t bias;
	const Elf64_Sym *symbols;
	const char *names;
	const uint32_t *gnu_hash, *sysv_hash;
	const Elf64_Versym *versions;
	struct relocations of_data; // without the relative ones
	struct relocations of_calls;
};

// A module without one reads as empty.
struct dynamic_section dynamic_section_of(const struct dl_phdr_info *module);
// The same from a module's mapped ELF header.
struct dynamic_section dynamic_section_at(const Elf64_Ehdr *header);
// The module's own definition of the name in its default version, or NULL.
void *dynamic_section_find(const struct dynamic_section *section, const char *name);
