#include "unwind/exports.h"

#define UNCERTAIN UINT64_MAX

struct search {
	struct text_key name;
	uint64_t address; // or 0, or UNCERTAIN
};

static uint64_t merged(uint64_t known, uint64_t address)
{
	return !known || known == address ? address : UNCERTAIN;
}

static void load(struct code *code)
{
	GElf_Shdr header;
	Elf_Scn *table = image_section(code->image, ".dynsym", &header);
	Elf_Data *data = table ? elf_getdata(table, NULL) : NULL;
	GElf_Sym symbol;
	for (int i = 0; gelf_getsym(data, i, &symbol); i++) {
		const char *name = elf_strptr(code->image->elf, header.sh_link, symbol.st_name);
		if (!name || symbol.st_shndx == SHN_UNDEF || !symbol.st_value)
			continue;
		struct text_key key = map_key_of_text(name, 0);
		uint64_t address = GELF_ST_TYPE(symbol.st_info) == STT_FUNC ? symbol.st_value : UNCERTAIN;
		map_put(&code->exports, key.key, key.subkey,
		        merged(map_get(&code->exports, key.key, key.subkey), address));
	}
	code->has_read_exports = true;
}

static uint64_t look_up(struct code *module, struct text_key name)
{
	if (!module->has_read_exports)
		load(module);
	return map_get(&module->exports, name.key, name.subkey);
}

uint64_t exports_find_in(struct code *module, const char *name)
{
	uint64_t offset = look_up(module, map_key_of_text(name, 0));
	return offset == UNCERTAIN ? 0 : offset;
}

static void search_module(const struct code_range *range, void *context)
{
	struct search *search = context;
	uint64_t offset = look_up(range->code, search->name);
	if (offset)
		search->address = merged(search->address, offset == UNCERTAIN ? UNCERTAIN : offset + range->bias);
}

uint64_t exports_find(const struct space *space, const char *name)
{
	struct search search = {map_key_of_text(name, 0)};
	space_each_module(space, search_module, &search);
	return search.address == UNCERTAIN ? 0 : search.address;
}
