#include "unwind/symbols/i386_stubs.h"

#include "base/containers/cursor.h"
#include "base/containers/map.h"
#include "base/text.h"
#include "unwind/arch/i386.h"

enum { LARGEST_PLT = 16 << 20, THUNK_SIZE = 4, SHORT_ENTRY = 8, LONG_ENTRY = 16 };

// Until it is relocated, the slot of an indirect function holds the address of its resolver.
static const char *name_of_resolver(const symbols_t *symbols, struct image *image, uint64_t slot)
{
	uint32_t resolver = 0;
	image_read(image, slot, &resolver, sizeof resolver);
	const struct symbol *symbol = symbols_around(symbols, resolver);
	return symbol && symbol->start == resolver ? symbol->name : NULL;
}

static void add_imports(struct map *name_of_slot, const symbols_t *symbols, struct image *image,
                        const char *section_name)
{
	GElf_Shdr header, table_header = {0};
	Elf_Scn *section = image_section(image, section_name, &header);
	if (!section)
		return;
	Elf_Scn *table = elf_getscn(image->elf, header.sh_link);
	Elf_Data *relocations = elf_getdata(section, NULL), *imports = elf_getdata(table, NULL);
	GElf_Rel relocation;
	GElf_Sym symbol;
	gelf_getshdr(table, &table_header);
	for (int i = 0; gelf_getrel(relocations, i, &relocation); i++) {
		int index = (int)GELF_R_SYM(relocation.r_info);
		const char *name = NULL;
		if (GELF_R_TYPE(relocation.r_info) == R_386_IRELATIVE)
			name = name_of_resolver(symbols, image, relocation.r_offset);
		else if (index > 0 && gelf_getsym(imports, index, &symbol))
			name = elf_strptr(image->elf, table_header.sh_link, symbol.st_name);
		if (name && *name)
			map_put(name_of_slot, relocation.r_offset, 0, (uintptr_t)name);
	}
}

// Appends the entry at the start of `code`, if one is there.
static void add_entry(symbols_t *symbols, struct cursor code, uint64_t address, uint64_t got,
                      const struct map *name_of_slot)
{
	enum { JUMP_ABSOLUTE = 0x25ff, JUMP_FROM_EBX = 0xa3ff, PUSH = 0x68 };
	bool has_endbr = code.left >= 4 && memcmp(code.at, "\xf3\x0f\x1e\xfb", 4) == 0;
	cursor_take(&code, has_endbr ? 4 : 0);
	uint64_t jump = cursor_fixed(&code, 2), slot = cursor_fixed(&code, I386_WORD);
	if (jump != JUMP_ABSOLUTE && jump != JUMP_FROM_EBX)
		return;
	const char *name = map_get_pointer(name_of_slot, (uint32_t)(jump == JUMP_FROM_EBX ? got + slot : slot), 0);
	if (name)
		array_push(symbols,
		           {address, has_endbr || cursor_byte(&code) == PUSH ? LONG_ENTRY : SHORT_ENTRY, name, true});
}

static void add_plt(symbols_t *symbols, struct image *image, const char *section_name,
                    const struct map *name_of_slot)
{
	GElf_Shdr header, got = {0};
	if (!image_section(image, section_name, &header) || header.sh_size > LARGEST_PLT)
		return;
	// EBX points here in position-independent code.
	if (!image_section(image, ".got.plt", &got))
		image_section(image, ".got", &got);
	uint8_t *code = must_calloc(header.sh_size, 1);
	size_t size = image_read(image, header.sh_addr, code, header.sh_size);
	for (size_t at = 0; at < size; at += SHORT_ENTRY)
		add_entry(symbols, cursor_over(code + at, size - at), header.sh_addr + at, got.sh_addr, name_of_slot);
	free(code);
}

void i386_add_plt(symbols_t *symbols, struct image *image)
{
	struct map name_of_slot = {0};
	add_imports(&name_of_slot, symbols, image, ".rel.dyn");
	add_imports(&name_of_slot, symbols, image, ".rel.plt");
	add_plt(symbols, image, ".plt", &name_of_slot);
	add_plt(symbols, image, ".plt.sec", &name_of_slot);
	add_plt(symbols, image, ".plt.got", &name_of_slot);
	map_free(&name_of_slot);
}

// mov (%esp), REGISTER; ret
int i386_thunk_register(struct image *image, uint64_t address)
{
	uint8_t bytes[THUNK_SIZE];
	bool is_thunk = image_read(image, address, bytes, sizeof bytes) == sizeof bytes && bytes[0] == 0x8b &&
	                (bytes[1] & 0xc7) == 0x04 && bytes[2] == 0x24 && bytes[3] == 0xc3;
	return is_thunk && bytes[1] >> 3 != I386_SP ? bytes[1] >> 3 : -1;
}

char *i386_thunk_name(struct image *image, uint64_t address)
{
	static const char *const registers[] = {"ax", "cx", "dx", "bx", "sp", "bp", "si", "di"};
	int number = i386_thunk_register(image, address);
	if (number < 0)
		number = i386_thunk_register(image, address - (THUNK_SIZE - 1));
	return number < 0 ? NULL : must_format("__x86.get_pc_thunk.%s", registers[number]);
}
