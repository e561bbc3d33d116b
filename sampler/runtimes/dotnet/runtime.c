#include "sampler/runtimes/dotnet/runtime.h"

#include "sampler/target/target.h"
#include "unwind/symbols/data_symbols.h"

enum { LARGEST_PART = 64 << 20, LONGEST_TEXT = 1024 };

static const struct dotnet_layout layouts[] = {
    {8, .module_name = 264, .module_file = 272, .loaded_image = 120, .dynamic_name = 24},
    {9, .module_name = 264, .module_file = 280, .loaded_image = 120, .dynamic_name = 32},
    {10, .module_name = 192, .module_file = 216, .loaded_image = 128, .dynamic_name = 32},
};

const struct dotnet_layout *dotnet_layout_of(unsigned major)
{
	for (size_t i = 0; i < COUNT_OF(layouts); i++)
		if (layouts[i].major == major)
			return &layouts[i];
	return NULL;
}

static unsigned major_version(struct image *image)
{
	static const char label[] = "@(#)Version ";
	GElf_Shdr header;
	if (!image_section(image, ".data", &header) || header.sh_size > LARGEST_PART)
		return 0;
	char *data = must_calloc(header.sh_size + 1, 1);
	size_t size = image_read(image, header.sh_addr, data, header.sh_size);
	const char *found = memmem(data, size, label, strlen(label));
	unsigned major = found ? (unsigned)strtoul(found + strlen(label), NULL, 10) : 0;
	free(data);
	return major;
}

struct dotnet_runtime dotnet_runtime_of(int pid, const struct code_range *module)
{
	const struct symbol *table = data_symbols_named(module->code->image, "g_dacTable");
	if (!table)
		return (struct dotnet_runtime){pid};
	return (struct dotnet_runtime){pid, dotnet_layout_of(major_version(module->code->image)),
	                               module->bias + table->start};
}

uint64_t dotnet_number(const struct dotnet_runtime *runtime, uint64_t address, size_t size)
{
	uint64_t number = 0;
	return target_read_memory(runtime->pid, address, &number, size) == size ? number : 0;
}

bytes_t dotnet_bytes(const struct dotnet_runtime *runtime, uint64_t address, size_t size)
{
	bytes_t bytes = {0};
	if (size && size <= LARGEST_PART)
		bytes.count = target_read_memory(runtime->pid, address, array_reserve(&bytes, size), size);
	return bytes;
}

char *dotnet_text(const struct dotnet_runtime *runtime, uint64_t address)
{
	char text[LONGEST_TEXT + 1];
	text[target_read_memory(runtime->pid, address, text, LONGEST_TEXT)] = 0;
	return must_strdup(text);
}
