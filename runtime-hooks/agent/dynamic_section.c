#include "runtime-hooks/agent/dynamic_section.h"

#include <string.h>

static const Elf64_Dyn *find_entries(const struct dl_phdr_info *module)
{
	for (size_t i = 0; i < module->dlpi_phnum; i++)
		if (module->dlpi_phdr[i].p_type == PT_DYNAMIC)
			return (const Elf64_Dyn *)(module->dlpi_addr + module->dlpi_phdr[i].p_vaddr);
	return NULL;
}

struct dynamic_section dynamic_section_of(const struct dl_phdr_info *module)
{
	struct dynamic_section section = {module->dlpi_addr};
	size_t relative_count = 0;
	for (const Elf64_Dyn *entry = find_entries(module); entry && entry->d_tag != DT_NULL; entry++) {
		uint64_t value = entry->d_un.d_val;
		// glibc adds the bias in place, except in the vDSO. musl never does.
		const void *address = (const void *)(value < section.bias ? value + section.bias : value);
		switch (entry->d_tag) {
		case DT_SYMTAB: section.symbols = address; break;
		case DT_STRTAB: section.names = address; break;
		case DT_GNU_HASH: section.gnu_hash = address; break;
		case DT_HASH: section.sysv_hash = address; break;
		case DT_VERSYM: section.versions = address; break;
		case DT_RELA: section.of_data.items = address; break;
		case DT_RELASZ: section.of_data.count = value / sizeof(Elf64_Rela); break;
		case DT_RELACOUNT: relative_count = value; break;
		case DT_JMPREL: section.of_calls.items = address; break;
		case DT_PLTRELSZ: section.of_calls.count = value / sizeof(Elf64_Rela); break;
		default: break;
		}
	}
	if (!section.symbols || !section.names)
		return (struct dynamic_section){0};
	if (section.of_data.items && relative_count <= section.of_data.count)
		section.of_data = (struct relocations){section.of_data.items + relative_count,
		                                       section.of_data.count - relative_count};
	return section;
}

struct dynamic_section dynamic_section_at(const Elf64_Ehdr *header)
{
	const Elf64_Phdr *first = (const Elf64_Phdr *)((const char *)header + header->e_phoff);
	struct dl_phdr_info module = {.dlpi_phdr = first, .dlpi_phnum = header->e_phnum};
	for (const Elf64_Phdr *segment = first; segment < first + header->e_phnum; segment++)
		if (segment->p_type == PT_LOAD && !segment->p_offset)
			module.dlpi_addr = (uintptr_t)header - segment->p_vaddr;
	return dynamic_section_of(&module);
}

static bool defines(const struct dynamic_section *section, uint32_t index, const char *name)
{
	enum { NOT_DEFAULT_VERSION = 0x8000 };
	const Elf64_Sym *symbol = &section->symbols[index];
	return symbol->st_shndx != SHN_UNDEF &&
	       !(section->versions && (section->versions[index] & NOT_DEFAULT_VERSION)) &&
	       strcmp(section->names + symbol->st_name, name) == 0;
}

// Gives the symbol's index, or 0. The table is a header, a Bloom filter, the buckets, and each symbol's hash,
// whose lowest bit ends a bucket.
static uint32_t search_gnu_hash(const struct dynamic_section *section, const char *name)
{
	const uint32_t *table = section->gnu_hash, bucket_count = table[0], first_hashed = table[1];
	const uint32_t *buckets = table + 4 + 2 * (size_t)table[2], *hashes = buckets + bucket_count;
	uint32_t hash = 5381;
	for (const char *letter = name; *letter; letter++)
		hash = hash * 33 + (uint8_t)*letter;
	for (uint32_t index = bucket_count ? buckets[hash % bucket_count] : 0; index;
	     index = hashes[index - first_hashed] & 1 ? 0 : index + 1)
		if ((hashes[index - first_hashed] | 1) == (hash | 1) && defines(section, index, name))
			return index;
	return 0;
}

// The table is a header, the buckets, and for each symbol the next in its bucket.
static uint32_t search_sysv_hash(const struct dynamic_section *section, const char *name)
{
	const uint32_t bucket_count = section->sysv_hash[0], *buckets = section->sysv_hash + 2;
	uint32_t hash = 0;
	for (const char *letter = name; *letter; letter++) {
		hash = (hash << 4) + (uint8_t)*letter;
		hash = (hash ^ (hash >> 28 << 4)) & 0x0fffffff;
	}
	uint32_t index = bucket_count ? buckets[hash % bucket_count] : 0;
	while (index && !defines(section, index, name))
		index = buckets[bucket_count + index];
	return index;
}

void *dynamic_section_find(const struct dynamic_section *section, const char *name)
{
	uint32_t index = section->gnu_hash    ? search_gnu_hash(section, name)
	                 : section->sysv_hash ? search_sysv_hash(section, name)
	                                      : 0;
	return index ? (void *)(section->bias + section->symbols[index].st_value) : NULL;
}
