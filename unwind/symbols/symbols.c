#include "unwind/symbols/symbols.h"

#include <inttypes.h>
#include <string.h>

#include "base/containers/map.h"
#include "unwind/arch/instructions.h"
#include "unwind/cfi/cfi.h"
#include "unwind/flow/flow.h"
#include "unwind/symbols/demangle.h"
#include "unwind/symbols/i386_stubs.h"
#include "unwind/symbols/symbol_order.h"

enum { LARGEST_PLT = 16 << 20 };

// Prefers `read` to `__read`, and a global name to a local one.
static uint8_t rank_of(const GElf_Sym *symbol, const char *name)
{
	int underscores = (int)min_u64(strspn(name, "_"), 3);
	return (uint8_t)((symbol->st_size != 0) << 4 | (GELF_ST_TYPE(symbol->st_info) != STT_NOTYPE) << 3 |
	                 (GELF_ST_BIND(symbol->st_info) != STB_LOCAL) << 2 | (3 - underscores));
}

// Where the symbol's section ends, or 0 unless it lies in code.
static uint64_t end_of_code(Elf *elf, const GElf_Sym *symbol)
{
	GElf_Shdr header;
	return symbol->st_shndx < SHN_LORESERVE && gelf_getshdr(elf_getscn(elf, symbol->st_shndx), &header) &&
	               (header.sh_flags & SHF_EXECINSTR) && symbol->st_value - header.sh_addr < header.sh_size
	           ? header.sh_addr + header.sh_size
	           : 0;
}

static bool may_be_code(const GElf_Sym *symbol)
{
	unsigned type = GELF_ST_TYPE(symbol->st_info);
	return symbol->st_shndx != SHN_UNDEF && (type == STT_FUNC || type == STT_GNU_IFUNC || type == STT_NOTYPE);
}

static void add_symbol(symbols_t *symbols, Elf *elf, const GElf_Sym *symbol, const char *name)
{
	bool is_label = GELF_ST_TYPE(symbol->st_info) == STT_NOTYPE;
	if (!name || !*name)
		return;
	uint64_t limit = is_label || !symbol->st_size ? end_of_code(elf, symbol) : 0;
	// NASM spells a function's inner labels with a dot, and Arm marks code and data by names with a dollar
	// sign.
	if (!is_label || (limit && !strpbrk(name, ".$")))
		array_push(symbols, {symbol->st_value, symbol->st_size, name, false, rank_of(symbol, name), is_label,
		                     symbol->st_size ? 0 : limit});
}

static void add_table(symbols_t *symbols, Elf *elf, Elf_Scn *section, const GElf_Shdr *header)
{
	Elf_Data *data = elf_getdata(section, NULL);
	GElf_Sym symbol;
	// Growing step by step would touch twice the memory. The room that is left over stays untouched.
	array_reserve(symbols, symbols->count + (data ? data->d_size / sizeof(Elf32_Sym) : 0));
	for (int i = 0; gelf_getsym(data, i, &symbol); i++)
		if (may_be_code(&symbol))
			add_symbol(symbols, elf, &symbol, elf_strptr(elf, header->sh_link, symbol.st_name));
}

// A large program has megabytes of relocations, which libelf would keep. Those of i386 are of another type.
static void add_imports(struct map *name_of_slot, struct image *image, const GElf_Shdr *header)
{
	GElf_Shdr table_header;
	Elf_Scn *table = elf_getscn(image->elf, header->sh_link);
	if (!gelf_getshdr(table, &table_header) || !(header->sh_flags & SHF_ALLOC) || image->is_i386)
		return;
	Elf_Data *imports = elf_getdata(table, NULL);
	Elf64_Rela batch[1024];
	GElf_Sym symbol;
	for (uint64_t done = 0, count = 1; count; done += count * sizeof *batch) {
		count =
		    image_read(image, header->sh_addr + done, batch, min_u64(sizeof batch, header->sh_size - done)) /
		    sizeof *batch;
		for (const Elf64_Rela *relocation = batch; relocation < batch + count; relocation++) {
			int index = (int)GELF_R_SYM(relocation->r_info);
			if (index > 0 && gelf_getsym(imports, index, &symbol))
				map_put_pointer(name_of_slot, relocation->r_offset, 0,
				                elf_strptr(image->elf, table_header.sh_link, symbol.st_name));
		}
	}
}

static void add_plt(symbols_t *symbols, struct image *image, const char *name, const struct map *name_of_slot)
{
	GElf_Shdr header;
	if (!image_section(image, name, &header) || header.sh_size > LARGEST_PLT)
		return;
	uint8_t *code = must_calloc(header.sh_size, 1);
	size_t size = image_read(image, header.sh_addr, code, header.sh_size),
	       step = header.sh_entsize == 8 ? 8 : 16;
	for (size_t at = 0; at + step <= size; at += step) {
		const char *target =
		    map_get_pointer(name_of_slot, plt_entry_slot(code + at, step, header.sh_addr + at), 0);
		if (target && *target)
			array_push(symbols, {header.sh_addr + at, step, target, true, 0});
	}
	free(code);
}

static void keep_best_aliases(symbols_t *symbols)
{
	symbols_sort(symbols->items, symbols->count);
	size_t kept = 0;
	array_each (symbol, symbols) {
		const struct symbol *last = kept ? &symbols->items[kept - 1] : NULL;
		// A symbol without a size would hide the rest of a function around it.
		if (!last ||
		    (last->start != symbol->start && (symbol->size || symbol->start - last->start >= last->size)))
			symbols->items[kept++] = *symbol;
	}
	symbols->count = kept;
}

// The farthest that a symbol without a size can reach.
static uint64_t limit_of(const symbols_t *symbols, const struct symbol *symbol)
{
	return symbol + 1 < symbols->items + symbols->count ? min_u64(symbol->limit, symbol[1].start)
	                                                    : symbol->limit;
}

symbols_t symbols_of_module(Dwfl_Module *module)
{
	symbols_t symbols = {0};
	int count = dwfl_module_getsymtab(module);
	array_reserve(&symbols, count > 0 ? (size_t)count : 0);
	for (int i = count - 1; i > 0; i--) {
		GElf_Sym symbol;
		GElf_Addr address;
		Elf *elf = NULL;
		const char *name = dwfl_module_getsym_info(module, i, &symbol, &address, NULL, &elf, NULL);
		symbol.st_value = name ? address : 0;
		if (name && may_be_code(&symbol))
			add_symbol(&symbols, elf, &symbol, name);
	}
	keep_best_aliases(&symbols);
	array_each (symbol, &symbols)
		if (symbol->limit)
			symbol->size = limit_of(&symbols, symbol) - symbol->start;
	return symbols;
}

const struct symbol *symbols_around(const symbols_t *symbols, uint64_t address)
{
	size_t low = array_count_up_to(symbols, address);
	const struct symbol *symbol = low ? &symbols->items[low - 1] : NULL;
	return symbol && address - symbol->start < symbol->size ? symbol : NULL;
}

static void load(struct image *image, void *symbols)
{
	struct map name_of_slot = {0};
	Elf *elf = image_elf(image);
	for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
		GElf_Shdr header;
		if (!gelf_getshdr(section, &header))
			continue;
		if (header.sh_type == SHT_SYMTAB || header.sh_type == SHT_DYNSYM)
			add_table(symbols, elf, section, &header);
		else if (header.sh_type == SHT_RELA)
			add_imports(&name_of_slot, image, &header);
	}
	if (image->is_i386) {
		keep_best_aliases(symbols);
		i386_add_plt(symbols, image);
	}
	add_plt(symbols, image, ".plt", &name_of_slot);
	add_plt(symbols, image, ".plt.sec", &name_of_slot);
	add_plt(symbols, image, ".plt.got", &name_of_slot);
	map_free(&name_of_slot);
	keep_best_aliases(symbols);
}

static void clear(void *symbols)
{
	array_free((symbols_t *)symbols);
}

static const struct image_table_type symbols_type = {sizeof(symbols_t), load, clear};

const symbols_t *symbols_of_image(struct image *image)
{
	return image_table(image, &symbols_type);
}

const struct symbol *symbols_find(struct image *image, uint64_t address)
{
	symbols_t *symbols = image_table(image, &symbols_type);
	size_t low = array_count_up_to(symbols, address);
	if (!low)
		return NULL;
	struct symbol *symbol = &symbols->items[low - 1];
	// Without a size, a symbol must not absorb the stripped functions that follow it.
	uint64_t start;
	if (!symbol->size && cfi_function_start(image, address, &start))
		return start == symbol->start || address == symbol->start ? symbol : NULL;
	if (symbol->limit && !cfi_function_start(image, symbol->start, &start)) {
		symbol->size = flow_end_of_function(image, symbol->start, limit_of(symbols, symbol)) - symbol->start;
		symbol->limit = 0;
	}
	return address == symbol->start ? symbol : symbols_around(symbols, address);
}

char *symbol_label(const struct symbol *symbol, uint64_t address)
{
	char *name = demangle(symbol->name);
	char *label = address == symbol->start ? must_format("%s%s", name, symbol->is_plt ? "@plt" : "")
	                                       : must_format("%s+0x%" PRIx64, name, address - symbol->start);
	free(name);
	return label;
}

struct slots {
	struct map imports, addresses;
};

static void load_slots(struct image *image, void *table)
{
	struct slots *slots = table;
	GElf_Shdr got, header;
	GElf_Rela relocation;
	Elf_Scn *section = image_section(image, ".rela.dyn", &header);
	if (!section || !image_section(image, ".got", &got))
		return;
	add_imports(&slots->imports, image, &header);
	Elf_Data *relocations = elf_getdata(section, NULL);
	for (int i = 0; gelf_getrela(relocations, i, &relocation); i++)
		if (relocation.r_offset - got.sh_addr < got.sh_size && relocation.r_addend &&
		    GELF_R_TYPE(relocation.r_info) == R_X86_64_RELATIVE)
			map_put(&slots->addresses, relocation.r_offset, 0, (uint64_t)relocation.r_addend);
}

static void clear_slots(void *table)
{
	map_free(&((struct slots *)table)->imports);
	map_free(&((struct slots *)table)->addresses);
}

char *symbols_label_slot(struct image *image, uint64_t slot)
{
	static const struct image_table_type type = {sizeof(struct slots), load_slots, clear_slots};
	const struct slots *slots = image_table(image, &type);
	const char *import = map_get_pointer(&slots->imports, slot, 0);
	uint64_t address = map_get(&slots->addresses, slot, 0);
	const struct symbol *symbol = address ? symbols_find(image, address) : NULL;
	return import ? demangle(import) : symbol ? symbol_label(symbol, address) : NULL;
}
