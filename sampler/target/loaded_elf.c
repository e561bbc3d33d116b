#include "sampler/target/loaded_elf.h"

#include "base/alloc.h"
#include "sampler/target/target.h"
#include "unwind/elf/notes.h"

enum { PAGE = 4096, LONGEST_BUILD_ID = 64 };

// libelf wants the whole file, of which only the first page is sure to be here.
bool loaded_elf_read(struct loaded_elf *elf, int pid, uint64_t address)
{
	union {
		uint8_t bytes[PAGE];
		Elf32_Ehdr narrow;
		Elf64_Ehdr wide;
	} page;
	if (target_read_memory(pid, address, &page, PAGE) != PAGE || memcmp(page.bytes, ELFMAG, SELFMAG) != 0)
		return false;
	bool is_32_bit = elf->is_32_bit = page.bytes[EI_CLASS] == ELFCLASS32;
	size_t size = is_32_bit ? sizeof(Elf32_Phdr) : sizeof(Elf64_Phdr);
	struct cursor table = cursor_over(page.bytes, PAGE);
	cursor_take(&table, is_32_bit ? page.narrow.e_phoff : page.wide.e_phoff);
	elf->count = min_u64(min_u64(is_32_bit ? page.narrow.e_phnum : page.wide.e_phnum, MOST_LOADED_SEGMENTS),
	                     table.left / size);
	for (size_t i = 0; i < elf->count; i++) {
		Elf32_Phdr narrow;
		memcpy(is_32_bit ? (void *)&narrow : &elf->segments[i], table.at + i * size, size);
		if (is_32_bit)
			elf->segments[i] = (GElf_Phdr){narrow.p_type,  narrow.p_flags,  narrow.p_offset, narrow.p_vaddr,
			                               narrow.p_paddr, narrow.p_filesz, narrow.p_memsz,  narrow.p_align};
	}
	const GElf_Phdr *first = loaded_elf_segment(elf, PT_LOAD);
	elf->bias = first ? address - (first->p_vaddr - first->p_offset) : 0;
	return first;
}

const GElf_Phdr *loaded_elf_segment(const struct loaded_elf *elf, uint32_t type)
{
	for (size_t i = 0; i < elf->count; i++)
		if (elf->segments[i].p_type == type)
			return &elf->segments[i];
	return NULL;
}

char *loaded_elf_build_id(const struct loaded_elf *elf, int pid)
{
	char *text = must_calloc(2 * LONGEST_BUILD_ID + 1, 1);
	for (const GElf_Phdr *segment = elf->segments; segment < elf->segments + elf->count; segment++) {
		uint8_t bytes[PAGE];
		size_t size = segment->p_type == PT_NOTE ? min_u64(segment->p_filesz, sizeof bytes) : 0;
		struct cursor notes =
		    cursor_over(bytes, target_read_memory(pid, elf->bias + segment->p_vaddr, bytes, size));
		for (struct note note; !*text && note_next(&notes, &note);)
			if (note.type == NT_GNU_BUILD_ID && note_is_of(&note, "GNU") &&
			    note.contents.left <= LONGEST_BUILD_ID)
				for (size_t i = 0; i < note.contents.left; i++)
					snprintf(text + 2 * i, 3, "%02x", note.contents.at[i]);
	}
	return text;
}
