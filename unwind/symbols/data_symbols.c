#include "unwind/symbols/data_symbols.h"

static void add_table(symbols_t *symbols, Elf *elf, Elf_Scn *section, const GElf_Shdr *header)
{
	Elf_Data *data = elf_getdata(section, NULL);
	GElf_Sym symbol;
	for (int i = 0; gelf_getsym(data, i, &symbol); i++) {
		bool is_variable = GELF_ST_TYPE(symbol.st_info) == STT_OBJECT && symbol.st_shndx != SHN_UNDEF;
		const char *name =
		    is_variable && symbol.st_size ? elf_strptr(elf, header->sh_link, symbol.st_name) : NULL;
		if (name && *name)
			array_push(symbols, {symbol.st_value, symbol.st_size, name});
	}
}

static void load(struct image *image, void *table)
{
	symbols_t *symbols = table;
	Elf *elf = image_elf(image);
	GElf_Shdr header;
	for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));)
		if (gelf_getshdr(section, &header) && (header.sh_type == SHT_SYMTAB || header.sh_type == SHT_DYNSYM))
			add_table(symbols, elf, section, &header);
	array_sort(symbols, compare_keys);
}

static void clear(void *symbols)
{
	array_free((symbols_t *)symbols);
}

static const struct image_table_type data_symbols_type = {sizeof(symbols_t), load, clear};

const struct symbol *data_symbols_find(struct image *image, uint64_t address)
{
	return symbols_around(image_table(image, &data_symbols_type), address);
}

const struct symbol *data_symbols_named(struct image *image, const char *name)
{
	array_each (symbol, (const symbols_t *)image_table(image, &data_symbols_type))
		if (strcmp(symbol->name, name) == 0)
			return symbol;
	return NULL;
}
