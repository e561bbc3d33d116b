// Tells whether a file is the one that was loaded: a hash of its program headers and notes, the build id among
// them. The agent takes it from memory and the collector from the file.
#pragma once

#include <elf.h>

#include "base/common.h"

#define FINGERPRINT_START UINT64_C(0xcbf29ce484222325)
enum { FINGERPRINTED_NOTE_BYTES = 256 };

// FNV-1a, since the agent links no library.
static inline uint64_t fingerprint_add(uint64_t fingerprint, const void *bytes, size_t size)
{
	for (size_t i = 0; i < size; i++)
		fingerprint = (fingerprint ^ ((const uint8_t *)bytes)[i]) * 0x100000001b3;
	return fingerprint;
}

// How much of a segment's contents counts: only a note's, and only if it is loaded.
static inline size_t fingerprinted_size(const Elf64_Phdr *segments, size_t count, const Elf64_Phdr *segment)
{
	for (const Elf64_Phdr *load = segments; segment->p_type == PT_NOTE && load < segments + count; load++) {
		uint64_t into = segment->p_vaddr - load->p_vaddr;
		if (load->p_type == PT_LOAD && (load->p_flags & PF_R) && into < load->p_filesz)
			return min_u64(min_u64(segment->p_filesz, load->p_filesz - into), FINGERPRINTED_NOTE_BYTES);
	}
	return 0;
}
