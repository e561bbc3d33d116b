// From a MethodDesc to its module and its row there, and so to the name in the module's metadata.
#include "sampler/runtimes/dotnet/metadata.h"
#include "sampler/runtimes/dotnet/runtime.h"

#define MOST_KEPT (128 * MIB)

// A copy of one module's metadata. A collectible module's address is reused, which its GUID gives away.
struct module {
	uint64_t base, address; // of its image, and of the metadata in that
	bytes_t bytes;
	struct metadata metadata; // zeroed if it cannot be read
};

// An assembly that has only IL may lie in memory as it does in its file.
struct pe_image {
	uint64_t base, header;
	bool is_mapped;
};

static uint64_t address_in(const struct dotnet_runtime *runtime, const struct pe_image *image, uint64_t offset)
{
	enum { SECTION_COUNT = 6, OPTIONAL_SIZE = 20, OPTIONAL = 24, MOST_SECTIONS = 16 };
	enum { START = 12, SIZE = 16, IN_FILE = 20, SECTION_SIZE = 40 };
	if (image->is_mapped)
		return image->base + offset;
	uint64_t section = image->header + OPTIONAL + dotnet_number(runtime, image->header + OPTIONAL_SIZE, 2),
	         count = min_u64(dotnet_number(runtime, image->header + SECTION_COUNT, 2), MOST_SECTIONS);
	for (; count; count--, section += SECTION_SIZE) {
		uint64_t within = offset - dotnet_number(runtime, section + START, 4);
		if (within < dotnet_number(runtime, section + SIZE, 4))
			return image->base + dotnet_number(runtime, section + IN_FILE, 4) + within;
	}
	return 0;
}

// Fails for a module that the program has emitted, which has no image.
static bool find_image(const struct dotnet_runtime *runtime, uint64_t module, struct pe_image *image)
{
	enum { IMAGE_OF_FILE = 8, BASE = 8, FLAGS = 20, IS_MAPPED = 1, PE_HEADER = 0x3c, PE_MAGIC = 0x4550 };
	uint64_t file = dotnet_number(runtime, module + runtime->layout->module_file, WORD),
	         loaded = dotnet_number(
	             runtime, dotnet_number(runtime, file + IMAGE_OF_FILE, WORD) + runtime->layout->loaded_image,
	             WORD);
	image->base = dotnet_number(runtime, loaded + BASE, WORD);
	image->header = image->base + dotnet_number(runtime, image->base + PE_HEADER, 4);
	image->is_mapped = dotnet_number(runtime, loaded + FLAGS, 4) & IS_MAPPED;
	return dotnet_number(runtime, image->header, 4) == PE_MAGIC;
}

static void free_module(struct dotnet_runtime *runtime, struct module *module)
{
	runtime->size_of_modules -= module->bytes.count;
	array_free(&module->bytes);
	free(module);
}

static struct module *read_module(struct dotnet_runtime *runtime, uint64_t address)
{
	enum { OPTIONAL = 24, MAGIC_64 = 0x20b, TABLES_32 = 96, TABLES_64 = 112, CLI_TABLE = 14 * 8, METADATA = 8 };
	struct pe_image image;
	if (!find_image(runtime, address, &image))
		return NULL;
	uint64_t optional = image.header + OPTIONAL,
	         tables = optional + (dotnet_number(runtime, optional, 2) == MAGIC_64 ? TABLES_64 : TABLES_32),
	         cli = address_in(runtime, &image, dotnet_number(runtime, tables + CLI_TABLE, 4));
	struct module *module = must_new(struct module);
	module->base = image.base;
	module->address = address_in(runtime, &image, dotnet_number(runtime, cli + METADATA, 4));
	module->bytes = dotnet_bytes(runtime, module->address, dotnet_number(runtime, cli + METADATA + 4, 4));
	runtime->size_of_modules += module->bytes.count;
	if (!metadata_open(&module->metadata, cursor_over(module->bytes.items, module->bytes.count)) ||
	    module->metadata.guids.left < WORD)
		module->metadata = (struct metadata){0};
	return module;
}

static bool is_current(const struct dotnet_runtime *runtime, uint64_t address, const struct module *module)
{
	struct pe_image image;
	struct cursor guids = module->metadata.guids;
	if (!find_image(runtime, address, &image) || image.base != module->base)
		return false;
	if (!guids.left)
		return true;
	uint64_t guid_address = module->address + (uint64_t)(guids.at - module->bytes.items);
	return dotnet_number(runtime, guid_address, WORD) == cursor_fixed(&guids, WORD);
}

void dotnet_forget_modules(struct dotnet_runtime *runtime)
{
	map_each (entry, &runtime->modules)
		free_module(runtime, (struct module *)entry->value);
	map_free(&runtime->modules);
}

static const struct metadata *metadata_of(struct dotnet_runtime *runtime, uint64_t address)
{
	struct module *module = map_get_pointer(&runtime->modules, address, 0);
	if (module && is_current(runtime, address, module))
		return &module->metadata;
	if (module) {
		map_remove(&runtime->modules, address, 0);
		free_module(runtime, module);
	}
	if (runtime->size_of_modules > MOST_KEPT)
		dotnet_forget_modules(runtime);
	module = read_module(runtime, address);
	if (!module)
		return NULL;
	map_put_pointer(&runtime->modules, address, 0, module);
	return &module->metadata;
}

bool dotnet_is_dynamic(const struct dotnet_runtime *runtime, uint64_t method)
{
	enum { FLAGS = 6, KIND_MASK = 7, DYNAMIC = 7 };
	return (dotnet_number(runtime, method + FLAGS, 2) & KIND_MASK) == DYNAMIC;
}

// For a method that is in no image's metadata.
static char *name_by_module(const struct dotnet_runtime *runtime, uint64_t module, uint64_t method,
                            bool has_image)
{
	const struct dotnet_layout *layout = runtime->layout;
	char *assembly = dotnet_text(runtime, dotnet_number(runtime, module + layout->module_name, WORD)),
	     *name = NULL;
	if (*assembly && dotnet_is_dynamic(runtime, method)) {
		char *own = dotnet_text(runtime, dotnet_number(runtime, method + layout->dynamic_name, WORD));
		name = *own ? must_format("[%s] dynamicClass::%s", assembly, own) : NULL;
		free(own);
	} else if (*assembly) {
		name = must_format("[%s] (%s)", assembly, has_image ? "unknown method" : "emitted code");
	}
	free(assembly);
	return name;
}

// The MethodDescs of a type come in chunks. A chunk's header has the type, and the upper half of their rows.
char *dotnet_method_name(struct dotnet_runtime *runtime, uint64_t method)
{
	enum { INDEX = 2, CHUNK_SIZE = 24, CHUNK_ROWS = 18, TYPE_MODULE = 24, HALF_BITS = 12, HALF = 0xfff };
	uint64_t chunk = method - CHUNK_SIZE - dotnet_number(runtime, method + INDEX, 1) * WORD,
	         module = dotnet_number(runtime, dotnet_number(runtime, chunk, WORD) + TYPE_MODULE, WORD),
	         row = (dotnet_number(runtime, chunk + CHUNK_ROWS, 2) & HALF) << HALF_BITS |
	               (dotnet_number(runtime, method, 2) & HALF);
	const struct metadata *metadata = dotnet_is_dynamic(runtime, method) ? NULL : metadata_of(runtime, module);
	return metadata && row && row <= metadata->row_counts[TABLE_METHOD]
	           ? metadata_method_name(metadata, (uint32_t)row)
	           : name_by_module(runtime, module, method, metadata != NULL);
}
