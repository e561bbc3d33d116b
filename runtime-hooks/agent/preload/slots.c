#include "runtime-hooks/agent/preload/slots.h"

#include <sys/auxv.h>

#include "runtime-hooks/agent/preload/preload.h"

bool has_segment_at(const struct dl_phdr_info *module, uintptr_t address, unsigned flags)
{
	for (const Elf64_Phdr *segment = module->dlpi_phdr; segment < module->dlpi_phdr + module->dlpi_phnum;
	     segment++)
		if (segment->p_type == PT_LOAD && (segment->p_flags & flags) &&
		    address - module->dlpi_addr - segment->p_vaddr < segment->p_memsz)
			return true;
	return false;
}

// The loader protects only the whole pages.
static bool is_in_relro(const struct dl_phdr_info *module, uintptr_t page, uintptr_t page_size)
{
	for (const Elf64_Phdr *segment = module->dlpi_phdr; segment < module->dlpi_phdr + module->dlpi_phnum;
	     segment++) {
		uintptr_t start = module->dlpi_addr + segment->p_vaddr;
		if (segment->p_type == PT_GNU_RELRO && page >= (start & -page_size) &&
		    page + page_size <= start + segment->p_memsz)
			return true;
	}
	return false;
}

void write_slot(const struct dl_phdr_info *module, const void **slot, const void *value)
{
	uintptr_t page_size = getauxval(AT_PAGESZ), page = (uintptr_t)slot & -page_size;
	bool is_protected = is_in_relro(module, page, page_size);
	if (!has_segment_at(module, (uintptr_t)slot, PF_W) ||
	    (is_protected && raw_syscall(SYS_mprotect, page, page_size, PROT_READ | PROT_WRITE)))
		return;
	*slot = value;
	if (is_protected)
		raw_syscall(SYS_mprotect, page, page_size, PROT_READ);
}

const void **slot_of(const struct dynamic_section *section, const Elf64_Rela *relocation)
{
	uint64_t type = ELF64_R_TYPE(relocation->r_info);
	bool is_address = type == RELOCATION_OF_CALL || type == RELOCATION_OF_GOT || type == RELOCATION_OF_POINTER;
	return is_address && !relocation->r_addend && relocation->r_offset % WORD == 0
	           ? (const void **)(section->bias + relocation->r_offset)
	           : NULL;
}

bool finds_libc_first(const struct dynamic_section *section)
{
	const void *libcs = (const void *)next()->__cxa_finalize;
	for (size_t i = 0; i < section->of_data.count; i++) {
		const void **slot = slot_of(section, &section->of_data.items[i]);
		if (slot && *slot == libcs)
			return true;
	}
	return false;
}
