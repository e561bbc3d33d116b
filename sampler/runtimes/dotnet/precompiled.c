// An assembly has a sorted table of its functions, and two that lead from a method to the first of its
// functions. Any others, which handle its exceptions, follow that.
#include "sampler/runtimes/dotnet/precompiled.h"

#include "base/text.h"
#include "sampler/runtimes/dotnet/metadata.h"
#include "sampler/target/target.h"

#define SEARCH_INTERVAL (100 * MILLISECOND)
#define FOREIGN UINT32_MAX
enum { LARGEST_PART = 64 << 20, MOST_SECTIONS = 64, LARGEST_FUNCTION = 1 << 20 };
enum { SECTION_FUNCTIONS = 102, SECTION_METHODS = 103, SECTION_INSTANCES = 109 };

struct function {
	uint32_t start, end, unwind_info;
};

struct assembly {
	int pid;
	uint64_t base, code_start, code_end;
	bool is_read, has_all_entries;
	bytes_t metadata_bytes, functions;
	struct metadata metadata;
	uint32_t *rows; // for each function: its method's row if it is the first, FOREIGN, or 0
};

static uint32_t number_at(const struct assembly *assembly, uint64_t offset)
{
	uint32_t number = 0;
	target_read_memory(assembly->pid, assembly->base + offset, &number, sizeof number);
	return number;
}

static bytes_t bytes_at(const struct assembly *assembly, uint32_t offset, size_t size)
{
	bytes_t bytes = {0};
	if (offset && size <= LARGEST_PART)
		bytes.count =
		    target_read_memory(assembly->pid, assembly->base + offset, array_reserve(&bytes, size), size);
	return bytes;
}

// Each trailing 1 of the first byte stands for one more byte.
static int64_t packed_number(struct cursor *bytes, bool is_signed)
{
	unsigned first = cursor_byte(bytes), more = (unsigned)__builtin_ctz(~first),
	         bits = more < 4 ? 7 * (more + 1) : 32;
	uint64_t number =
	    more < 4 ? (first | cursor_fixed(bytes, more) << 8) >> (more + 1) : cursor_fixed(bytes, 4);
	return (int64_t)number - (is_signed && number >> (bits - 1) ? INT64_C(1) << bits : 0);
}

static struct cursor from_offset(const bytes_t *bytes, uint64_t offset)
{
	struct cursor rest = cursor_over(bytes->items, bytes->count);
	cursor_take(&rest, offset);
	return rest;
}

static size_t function_count(const struct assembly *assembly)
{
	return assembly->functions.count / sizeof(struct function);
}

static void enter(struct assembly *assembly, struct cursor entry, uint32_t row)
{
	bool is_there = entry.left;
	uint64_t number = (uint64_t)packed_number(&entry, false), index = number >> (1 + (number & 1));
	if (!is_there || index >= function_count(assembly))
		assembly->has_all_entries = false;
	else // Methods with the same code may share it.
		assembly->rows[index] = assembly->rows[index] && assembly->rows[index] != row ? FOREIGN : row;
}

// An array by row, in blocks of 16. Each is a binary tree, whose nodes say which children they have.
static void read_methods(struct assembly *assembly, const bytes_t *bytes)
{
	enum { BLOCK = 16, HAS_LOW = 1, HAS_HIGH = 2 };
	struct cursor header = from_offset(bytes, 0);
	uint64_t shape = (uint64_t)packed_number(&header, false), blocks = bytes->count - header.left,
	         size = 1U << min_u64(shape & 3, 2);
	for (uint32_t index = 0; index < min_u64(shape >> 2, assembly->metadata.row_counts[TABLE_METHOD]);
	     index++) {
		struct cursor start = from_offset(bytes, blocks + index / BLOCK * size);
		struct cursor at = from_offset(bytes, blocks + cursor_fixed(&start, size));
		bool is_there = true;
		for (unsigned bit = BLOCK / 2; bit; bit /= 2) {
			uint64_t offset = bytes->count - at.left, node = (uint64_t)packed_number(&at, false);
			if (!(node & (index & bit ? HAS_HIGH : HAS_LOW))) {
				is_there = node == (index % BLOCK) << 2;
				break;
			}
			at = index & bit ? from_offset(bytes, offset + (node >> 2)) : at;
		}
		if (is_there)
			enter(assembly, at, index + 1);
	}
}

// A hash table whose buckets follow one another. Each item is a byte of its hash, and the way to its signature.
static void read_instances(struct assembly *assembly, const bytes_t *bytes)
{
	struct cursor header = from_offset(bytes, 0);
	unsigned shape = cursor_byte(&header);
	uint64_t size = 1U << min_u64(shape & 3, 2), start = cursor_fixed(&header, size);
	header = from_offset(bytes, 1 + (size << min_u64(shape >> 2, 31)));
	uint64_t end = 1 + cursor_fixed(&header, size);
	for (struct cursor items = from_offset(bytes, 1 + start); items.left && bytes->count - items.left < end;) {
		cursor_byte(&items);
		uint64_t offset = bytes->count - items.left;
		struct cursor signature = from_offset(bytes, offset + (uint64_t)packed_number(&items, true));
		uint32_t row;
		if (metadata_read_instance(&assembly->metadata, &signature, &row))
			enter(assembly, signature, row ? row : FOREIGN);
		else
			assembly->has_all_entries = false;
	}
}

static bytes_t read_section(const struct assembly *assembly, uint32_t header, uint32_t type)
{
	enum { COUNT = 12, SECTIONS = 16, SECTION_SIZE = 12 };
	for (uint64_t i = 0; i < min_u64(number_at(assembly, header + COUNT), MOST_SECTIONS); i++) {
		uint64_t at = header + SECTIONS + i * SECTION_SIZE;
		if (number_at(assembly, at) == type)
			return bytes_at(assembly, number_at(assembly, at + 4), number_at(assembly, at + 8));
	}
	return (bytes_t){0};
}

static void read_assembly(struct assembly *assembly)
{
	enum {
		PE_HEADER = 0x3c,
		PE_MAGIC = 0x4550,
		CLI_HEADER = 24 + 112 + 14 * 8,
		METADATA = 8,
		NATIVE_HEADER = 64
	};
	// Those of .NET 8 and 10.
	enum { MAGIC = 0x525452, OLDEST_FORMAT = 9, NEWEST_FORMAT = 16 };
	assembly->is_read = true;
	uint32_t pe = number_at(assembly, PE_HEADER), cli = number_at(assembly, (uint64_t)pe + CLI_HEADER);
	uint32_t header = number_at(assembly, cli + NATIVE_HEADER),
	         format = number_at(assembly, header + 4) & 0xffff;
	if (number_at(assembly, pe) != PE_MAGIC || number_at(assembly, header) != MAGIC || format < OLDEST_FORMAT ||
	    format > NEWEST_FORMAT)
		return;
	assembly->metadata_bytes =
	    bytes_at(assembly, number_at(assembly, cli + METADATA), number_at(assembly, cli + METADATA + 4));
	if (!metadata_open(&assembly->metadata, from_offset(&assembly->metadata_bytes, 0)))
		return;
	assembly->functions = read_section(assembly, header, SECTION_FUNCTIONS);
	assembly->rows = must_calloc(function_count(assembly) + 1, sizeof *assembly->rows);
	bytes_t methods = read_section(assembly, header, SECTION_METHODS),
	        instances = read_section(assembly, header, SECTION_INSTANCES);
	assembly->has_all_entries = true;
	read_methods(assembly, &methods);
	read_instances(assembly, &instances);
	array_free(&methods);
	array_free(&instances);
}

static struct assembly *assembly_around(const struct precompiled *all, uint64_t address)
{
	array_each (assembly, &all->assemblies)
		if (address >= (*assembly)->code_start && address < (*assembly)->code_end)
			return *assembly;
	return NULL;
}

struct search {
	struct precompiled *all;
	int pid;
	uint64_t base, inode; // of the latest file that is mapped from its start
};

// An assembly that can be unloaded never runs precompiled code, so these stay. A small one has its first page
// of the file mapped again for its next section.
static void note_mapping(const struct mapping *mapping, void *context)
{
	struct search *search = context;
	if (!mapping->inode || !strstr(mapping->path, ".dll"))
		return;
	if (mapping->inode != search->inode || (!mapping->offset && mapping->access[3] == 's')) {
		search->base = mapping->start;
		search->inode = mapping->access[3] == 's' ? 0 : mapping->inode;
	}
	if (mapping->access[2] == 'x' && !assembly_around(search->all, mapping->start)) {
		struct assembly assembly = {search->pid, search->base, mapping->start, mapping->end};
		array_push(&search->all->assemblies, must_memdup(&assembly, sizeof assembly));
	}
}

static char *name_of(const struct assembly *assembly, size_t index)
{
	while (index && !assembly->rows[index] && assembly->has_all_entries)
		index--;
	uint32_t row = assembly->rows[index];
	return metadata_method_name(&assembly->metadata,
	                            row > assembly->metadata.row_counts[TABLE_METHOD] ? 0 : row);
}

bool precompiled_load_code(struct precompiled *all, struct process *process, uint64_t address)
{
	if (!assembly_around(all, address) && clock_now() >= all->next_search) {
		target_each_mapping(process->pid, note_mapping, &(struct search){all, process->pid});
		all->next_search = clock_now() + SEARCH_INTERVAL;
	}
	struct assembly *assembly = assembly_around(all, address);
	if (!assembly)
		return false;
	if (!assembly->is_read)
		read_assembly(assembly);
	const struct function *functions = (const struct function *)assembly->functions.items;
	uint64_t offset = address - assembly->base;
	size_t count = 0;
	for (size_t high = function_count(assembly); count < high;) {
		size_t middle = count + (high - count) / 2;
		if (functions[middle].start <= offset)
			count = middle + 1;
		else
			high = middle;
	}
	struct function function = count ? functions[count - 1] : (struct function){0};
	if (offset < function.start || offset >= function.end || function.end - function.start > LARGEST_FUNCTION)
		return false;
	char *name = name_of(assembly, count - 1);
	uint64_t start = assembly->base + function.start, size = function.end - function.start;
	struct code *code = code_from_generated(&(struct generated_code){start, size, name});
	code->source = (struct code_source){target_read_memory, process->pid, start};
	space_add(&process->space, &(struct code_range){start, start + size, start, code});
	code_release(code);
	free(name);
	return true;
}

void precompiled_free(struct precompiled *all)
{
	array_each (assembly, &all->assemblies) {
		array_free(&(*assembly)->metadata_bytes);
		array_free(&(*assembly)->functions);
		free((*assembly)->rows);
		free(*assembly);
	}
	array_free(&all->assemblies);
}
