#include "unwind/lines/places.h"

#include <dwarf.h>

#include "unwind/lines/checksums.h"

uint32_t die_number(Dwarf_Die *die, unsigned name)
{
	Dwarf_Attribute attribute;
	Dwarf_Word number;
	return dwarf_formudata(dwarf_attr(die, name, &attribute), &number) ? 0 : (uint32_t)number;
}

static char *path_of(Dwarf_Die *unit, const char *file)
{
	Dwarf_Attribute attribute;
	const char *folder = dwarf_formstring(dwarf_attr(unit, DW_AT_comp_dir, &attribute));
	return file && *file != '/' && folder && *folder == '/' ? must_format("%s/%s", folder, file)
	                                                        : must_strdup(file ? file : "");
}

struct source_place place_in_unit(Dwarf_Die *unit, Dwarf_Die *function, const char *name, const char *file,
                                  int line)
{
	struct source_place place = {name, path_of(unit, file), (uint32_t)line,
	                             .md5 = checksum_of_file(unit, file)};
	Dwarf_Attribute attribute;
	Dwarf_Word number;
	Dwarf_Files *files;
	if (!function || dwarf_formudata(dwarf_attr_integrate(function, DW_AT_decl_line, &attribute), &number))
		return place;
	place.start_line = (uint32_t)number;
	// Another unit's files would cost the reading of its whole line table.
	if (dwarf_formudata(dwarf_attr_integrate(function, DW_AT_decl_file, &attribute), &number) ||
	    attribute.cu != unit->cu || dwarf_getsrcfiles(unit, &files, NULL))
		return place;
	const char *declared = dwarf_filesrc(files, number, NULL, NULL);
	if (declared && declared != file) {
		place.start_file = path_of(unit, declared);
		place.start_md5 = checksum_of_file(unit, declared);
	}
	return place;
}
