#include "unwind/lines/checksums.h"

#include <dwarf.h>
#include <gelf.h>

#include "base/containers/cursor.h"

enum { MD5_SIZE = 16 };

// libdw has unpacked it by now.
static struct cursor line_section(Dwarf_Die *unit)
{
	Elf *elf = dwarf_getelf(dwarf_cu_getdwarf(unit->cu));
	size_t names;
	GElf_Shdr header;
	for (Elf_Scn *section = NULL;
	     elf_getshdrstrndx(elf, &names) == 0 && (section = elf_nextscn(elf, section));) {
		const char *name = gelf_getshdr(section, &header) ? elf_strptr(elf, names, header.sh_name) : NULL;
		Elf_Data *data = name && strcmp(name, ".debug_line") == 0 ? elf_getdata(section, NULL) : NULL;
		if (data && data->d_buf)
			return cursor_over(data->d_buf, data->d_size);
	}
	return cursor_over(NULL, 0);
}

static void skip_value(struct cursor *header, uint64_t form, size_t offset_size)
{
	switch (form) {
	case DW_FORM_string: cursor_string(header); break;
	case DW_FORM_udata: cursor_uleb(header); break;
	case DW_FORM_strp:
	case DW_FORM_line_strp: cursor_take(header, offset_size); break;
	case DW_FORM_data1: cursor_take(header, 1); break;
	case DW_FORM_data2: cursor_take(header, 2); break;
	case DW_FORM_data16: cursor_take(header, MD5_SIZE); break;
	default: cursor_fail(header);
	}
}

// Reads the table of folders or that of files. Stops at the MD5 of entry `wanted`, if that has one.
static const uint8_t *read_table(struct cursor *header, size_t offset_size, uint64_t wanted)
{
	unsigned field_count = cursor_byte(header);
	struct cursor fields = *header;
	for (unsigned i = 0; i < 2 * field_count; i++)
		cursor_uleb(header);
	for (uint64_t count = cursor_uleb(header), entry = 0;
	     entry < count && entry <= wanted && field_count && header->left; entry++) {
		struct cursor field = fields;
		for (unsigned i = 0; i < field_count; i++) {
			uint64_t content = cursor_uleb(&field), form = cursor_uleb(&field);
			if (entry == wanted && content == DW_LNCT_MD5 && form == DW_FORM_data16)
				return header->left >= MD5_SIZE ? header->at : NULL;
			skip_value(header, form, offset_size);
		}
	}
	return NULL;
}

const uint8_t *checksum_of_file(Dwarf_Die *unit, const char *file)
{
	enum { BYTES_BEFORE_OPCODE_BASE = 5 };
	static const uint8_t zeros[MD5_SIZE];
	Dwarf_Attribute attribute;
	Dwarf_Word offset;
	Dwarf_Files *files;
	size_t count, index = 0;
	if (!file || dwarf_formudata(dwarf_attr(unit, DW_AT_stmt_list, &attribute), &offset) ||
	    dwarf_getsrcfiles(unit, &files, &count))
		return NULL;
	while (index < count && dwarf_filesrc(files, index, NULL, NULL) != file)
		index++;
	struct cursor header = line_section(unit);
	cursor_take(&header, offset);
	size_t offset_size = cursor_fixed(&header, 4) == UINT32_MAX ? 8 : 4;
	cursor_take(&header, offset_size == 8 ? 8 : 0);
	if (cursor_fixed(&header, 2) != 5)
		return NULL;
	// The sizes of an address and a segment, the header's length, and the line program's parameters.
	cursor_take(&header, 2 + offset_size + BYTES_BEFORE_OPCODE_BASE);
	cursor_take(&header, saturating_sub(cursor_byte(&header), 1));
	read_table(&header, offset_size, UINT64_MAX);
	const uint8_t *md5 = read_table(&header, offset_size, index);
	// Some compilers write zeros for a file that they have not read.
	return md5 && memcmp(md5, zeros, MD5_SIZE) != 0 ? md5 : NULL;
}
