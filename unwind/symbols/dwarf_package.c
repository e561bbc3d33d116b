// libdw is given each unit as an ELF file of its own, whose sections are slices of the package's and of the
// program's. It then knows of no skeleton, and takes the unit's base address for 0, so the slice of addresses
// is made to count from the true one.
#include "unwind/symbols/dwarf_package.h"

#include <dwarf.h>
#include <gelf.h>
#include <unistd.h>

#include "base/containers/array.h"
#include "base/containers/cursor.h"

enum section { INFO, ABBREV, STR_OFFSETS, RNGLISTS, STR, ADDR, RANGES, SECTION_COUNT };

static const char section_names[SECTION_COUNT][20] = {".debug_info",     ".debug_abbrev", ".debug_str_offsets",
                                                      ".debug_rnglists", ".debug_str",    ".debug_addr",
                                                      ".debug_ranges"};

// Each section's data is then pointed at its slice.
struct unit_file {
	Elf64_Ehdr header;
	Elf64_Shdr sections[SECTION_COUNT + 2]; // between the null section and that of the names
	char names[sizeof section_names];
};

struct unit {
	struct unit_file *file;
	uint64_t *addresses;
	Elf *elf;
	Dwarf *dwarf;
};

struct dwarf_package {
	Elf *elf;
	struct cursor index, sections[ADDR];
	ARRAY(struct unit) units;
};

static struct cursor section_bytes(Elf *elf, const char *name, const char *suffix)
{
	size_t names, length = strlen(name);
	GElf_Shdr header;
	for (Elf_Scn *section = NULL; !elf_getshdrstrndx(elf, &names) && (section = elf_nextscn(elf, section));) {
		const char *found = gelf_getshdr(section, &header) ? elf_strptr(elf, names, header.sh_name) : NULL;
		if (!found || strncmp(found, name, length) != 0 || strcmp(found + length, suffix) != 0)
			continue;
		Elf_Data *data = (header.sh_flags & SHF_COMPRESSED) && elf_compress(section, 0, 0) < 0
		                     ? NULL
		                     : elf_getdata(section, NULL);
		if (data && data->d_buf)
			return cursor_over(data->d_buf, data->d_size);
	}
	return (struct cursor){0};
}

struct dwarf_package *dwarf_package_open(int descriptor)
{
	if (descriptor < 0)
		return NULL;
	struct dwarf_package *package = must_new(struct dwarf_package);
	package->elf = elf_begin(descriptor, ELF_C_READ, NULL);
	package->index = section_bytes(package->elf, ".debug_cu_index", "");
	for (size_t i = 0; i < COUNT_OF(package->sections) && package->index.left; i++)
		package->sections[i] = section_bytes(package->elf, section_names[i], ".dwo");
	elf_cntl(package->elf, ELF_C_FDDONE);
	close(descriptor);
	return package;
}

void dwarf_package_free(struct dwarf_package *package)
{
	if (!package)
		return;
	array_each (unit, &package->units) {
		dwarf_end(unit->dwarf);
		elf_end(unit->elf);
		free(unit->file);
		free(unit->addresses);
	}
	array_free(&package->units);
	elf_end(package->elf);
	free(package);
}

static struct cursor from(struct cursor bytes, uint64_t offset)
{
	cursor_take(&bytes, offset);
	return bytes;
}

static uint64_t item_at(struct cursor table, uint64_t index, size_t size)
{
	table = from(table, index * size);
	return cursor_fixed(&table, size);
}

// The index is a hash table of ids, whose rows give an offset and a size in each section.
static bool find_slices(const struct dwarf_package *package, uint64_t id, struct cursor slices[SECTION_COUNT])
{
	enum { MOST_COLUMNS = 16 };
	struct cursor index = package->index;
	uint64_t version = cursor_fixed(&index, 4), columns = cursor_fixed(&index, 4),
	         units = cursor_fixed(&index, 4);
	uint64_t slots = cursor_fixed(&index, 4), row = 0;
	if ((version != 2 && version != 5) || columns > MOST_COLUMNS)
		return false;
	struct cursor ids = cursor_take(&index, slots * 8), rows = cursor_take(&index, slots * 4);
	struct cursor kinds = cursor_take(&index, columns * 4), offsets = cursor_take(&index, units * columns * 4);
	for (uint64_t tries = 0, slot = id; tries < slots && !index.overrun && !row;
	     tries++, slot += id >> 32 | 1) {
		if (!item_at(rows, slot & (slots - 1), 4))
			break;
		if (item_at(ids, slot & (slots - 1), 8) == id)
			row = item_at(rows, slot & (slots - 1), 4);
	}
	for (uint64_t column = 0; row && column < columns; column++) {
		enum { OF_INFO = 1, OF_ABBREV = 3, OF_STR_OFFSETS = 6, OF_RNGLISTS = 8 };
		uint64_t kind = item_at(kinds, column, 4), cell = (row - 1) * columns + column;
		enum section section = kind == OF_INFO                       ? INFO
		                       : kind == OF_ABBREV                   ? ABBREV
		                       : kind == OF_STR_OFFSETS              ? STR_OFFSETS
		                       : kind == OF_RNGLISTS && version == 5 ? RNGLISTS
		                                                             : SECTION_COUNT;
		if (section != SECTION_COUNT) {
			struct cursor rest = from(package->sections[section], item_at(offsets, cell, 4));
			slices[section] = cursor_take(&rest, item_at(index, cell, 4));
		}
	}
	slices[STR] = package->sections[STR];
	return slices[INFO].left;
}

static struct cursor slice_of_program(Dwarf_Die *skeleton, enum section section, unsigned name,
                                      unsigned old_name)
{
	Dwarf_Attribute attribute;
	Dwarf_Word offset = 0;
	if (dwarf_attr(skeleton, name, &attribute) || dwarf_attr(skeleton, old_name, &attribute))
		dwarf_formudata(&attribute, &offset);
	return from(section_bytes(dwarf_getelf(dwarf_cu_getdwarf(skeleton->cu)), section_names[section], ""),
	            offset);
}

static void open_unit(struct unit *unit, const struct cursor slices[SECTION_COUNT])
{
	struct unit_file *file = unit->file = must_new(struct unit_file);
	file->header = (Elf64_Ehdr){{ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
	                            ET_EXEC,
	                            .e_version = EV_CURRENT,
	                            .e_shoff = offsetof(struct unit_file, sections),
	                            .e_ehsize = sizeof file->header,
	                            .e_shentsize = sizeof *file->sections,
	                            .e_shnum = COUNT_OF(file->sections),
	                            .e_shstrndx = SECTION_COUNT + 1};
	memcpy(file->names, section_names, sizeof file->names);
	for (size_t i = 0; i <= SECTION_COUNT; i++)
		file->sections[i + 1] =
		    (Elf64_Shdr){i < SECTION_COUNT && slices[i].left ? (uint32_t)(i * sizeof *section_names)
		                                                     : sizeof *section_names - 1,
		                 i < SECTION_COUNT ? SHT_PROGBITS : SHT_STRTAB,
		                 .sh_offset = offsetof(struct unit_file, names), .sh_size = sizeof file->names};
	unit->elf = elf_memory((char *)file, sizeof *file);
	for (size_t i = 0; i < SECTION_COUNT; i++) {
		Elf_Data *data = elf_getdata(elf_getscn(unit->elf, i + 1), NULL);
		if (!data)
			return;
		data->d_buf = (void *)slices[i].at;
		data->d_size = slices[i].left;
	}
	unit->dwarf = dwarf_begin_elf(unit->elf, DWARF_C_READ, NULL);
}

bool dwarf_package_unit(struct dwarf_package *package, Dwarf_Die *skeleton, Dwarf_Die *unit, uint64_t *base)
{
	struct cursor slices[SECTION_COUNT] = {0};
	struct unit made = {0};
	uint64_t id = 0;
	uint8_t address_size = 0;
	dwarf_cu_info(skeleton->cu, NULL, NULL, NULL, NULL, &id, &address_size, NULL);
	if (!package || address_size != sizeof *made.addresses || !find_slices(package, id, slices))
		return false;
	slices[ADDR] = slice_of_program(skeleton, ADDR, DW_AT_addr_base, DW_AT_GNU_addr_base);
	slices[RANGES] = slice_of_program(skeleton, RANGES, DW_AT_GNU_ranges_base, DW_AT_GNU_ranges_base);
	if (dwarf_lowpc(skeleton, base))
		*base = 0;
	if (*base) {
		// Nothing says where the unit's addresses end, but it has far fewer of them than it has bytes.
		size_t count = min_u64(slices[ADDR].left / address_size, slices[INFO].left + slices[RNGLISTS].left);
		made.addresses = must_calloc(count + 1, address_size);
		for (size_t i = 0; i < count; i++)
			made.addresses[i] = cursor_fixed(&slices[ADDR], address_size) - *base;
		slices[ADDR] = cursor_over(made.addresses, count * address_size);
	}
	open_unit(&made, slices);
	array_push(&package->units, made);
	Dwarf_CU *first;
	return made.dwarf && !dwarf_get_units(made.dwarf, NULL, &first, NULL, NULL, unit, NULL) && unit->addr;
}
