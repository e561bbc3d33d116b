#pragma once

#include <fcntl.h>
#include <link.h>
#include <sys/auxv.h>

#include "unwind/space.h"

static inline int add_own_module(struct dl_phdr_info *info, UNUSED size_t size, void *space)
{
	struct code_range range = {UINT64_MAX, 0, info->dlpi_addr, NULL};
	for (const ElfW(Phdr) *segment = info->dlpi_phdr; segment < info->dlpi_phdr + info->dlpi_phnum; segment++) {
		if (segment->p_type == PT_LOAD) {
			range.start = min_u64(range.start, info->dlpi_addr + segment->p_vaddr);
			range.end = max_u64(range.end, info->dlpi_addr + segment->p_vaddr + segment->p_memsz);
		}
	}
	const char *path = *info->dlpi_name ? info->dlpi_name : "/proc/self/exe";
	int file = open(path, O_RDONLY | O_CLOEXEC);
	struct stat status = {0};
	fstat(file, &status);
	struct file_identity identity = file_identity_of(&status);
	bool is_vdso = range.start == getauxval(AT_SYSINFO_EHDR);
	range.code = code_from_image(is_vdso ? image_from_vdso() : image_from_file(path, file, &identity));
	space_add(space, &range);
	code_release(range.code);
	return 0;
}

// Fills a space with the modules of this process.
static inline void load_own_space(struct space *space)
{
	dl_iterate_phdr(add_own_module, space);
}
