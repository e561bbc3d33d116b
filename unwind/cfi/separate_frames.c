#include "unwind/cfi/separate_frames.h"

#include <unistd.h>

#include "unwind/elf/debug_file.h"

struct separate_frames {
	Elf *elf;
	Dwarf *dwarf;
	Dwarf_CFI *cfi;
};

// libdw would read and inflate every section of DWARF, which can take seconds. It skips one without contents.
static bool hide_all_but_frames(Elf *elf)
{
	size_t names;
	GElf_Shdr header;
	bool has_frames = false;
	for (Elf_Scn *section = NULL; !elf_getshdrstrndx(elf, &names) && (section = elf_nextscn(elf, section));) {
		const char *name = gelf_getshdr(section, &header) ? elf_strptr(elf, names, header.sh_name) : NULL;
		if (name && strcmp(name, ".debug_frame") == 0) {
			has_frames = true;
		} else if (name && header.sh_type == SHT_PROGBITS) {
			header.sh_type = SHT_NOBITS;
			gelf_update_shdr(section, &header);
		}
	}
	return has_frames;
}

static void load(struct image *image, void *table)
{
	struct separate_frames *frames = table;
	Elf *elf = image->descriptor >= 0 ? image_elf(image) : NULL;
	int file = elf && image->root >= 0 ? debug_file_open(elf, image->path, image->root) : -1;
	if (elf && file < 0)
		file = debug_file_open(elf, image->path, -1);
	if (file < 0)
		return;
	frames->elf = elf_begin(file, ELF_C_READ, NULL);
	if (gelf_getclass(frames->elf) == gelf_getclass(elf) && hide_all_but_frames(frames->elf))
		frames->dwarf = dwarf_begin_elf(frames->elf, DWARF_C_READ, NULL);
	frames->cfi = dwarf_getcfi(frames->dwarf);
	elf_cntl(frames->elf, ELF_C_FDDONE);
	close(file);
}

static void clear(void *table)
{
	struct separate_frames *frames = table;
	dwarf_end(frames->dwarf);
	elf_end(frames->elf);
}

Dwarf_CFI *separate_frames_of(struct image *image)
{
	static const struct image_table_type type = {sizeof(struct separate_frames), load, clear};
	return ((struct separate_frames *)image_table(image, &type))->cfi;
}
