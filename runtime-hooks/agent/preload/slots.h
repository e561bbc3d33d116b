// The words in which the loader puts the addresses of the functions that a module imports.
#pragma once

#include "runtime-hooks/agent/dynamic_section.h"

// Whether a loaded segment with one of these flags has the address.
bool has_segment_at(const struct dl_phdr_info *module, uintptr_t address, unsigned flags);
// NULL unless the relocation fills an aligned word with a symbol's address.
const void **slot_of(const struct dynamic_section *section, const Elf64_Rela *relocation);
// Also where the loader has made it read-only.
void write_slot(const struct dl_phdr_info *module, const void **slot, const void *value);
// As a library does that was loaded with RTLD_DEEPBIND.
bool finds_libc_first(const struct dynamic_section *section);
