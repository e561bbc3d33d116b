// Go 1.18 and later, by the table with which its runtime walks its own stacks. Unlike symbols and DWARF, that
// table cannot be stripped.
#include "unwind/runtimes/go/go.h"

#define MAGIC_OF_1_18 0xfffffff0
#define MAGIC_OF_1_20 0xfffffff1

enum { ENTRY_SIZE = 8, FLAG_IS_ROOT = 1, FLAG_SWITCHES_STACKS = 2 };

struct go_table {
	uint64_t function_count, text, instruction_size;
	size_t flags_at; // in a function's record
	struct cursor names, values, functions;
};

static struct cursor from(struct cursor bytes, uint64_t offset)
{
	cursor_take(&bytes, offset);
	return bytes;
}

static uint64_t word_at(struct cursor bytes, uint64_t offset)
{
	bytes = from(bytes, offset);
	return cursor_fixed(&bytes, 4);
}

static void parse_header(struct go_table *table, struct cursor all)
{
	struct cursor header = all;
	uint64_t magic = cursor_fixed(&header, 4), fields[8];
	cursor_fixed(&header, 2);
	table->instruction_size = cursor_byte(&header);
	if ((magic != MAGIC_OF_1_18 && magic != MAGIC_OF_1_20) || cursor_byte(&header) != WORD)
		return;
	for (size_t i = 0; i < COUNT_OF(fields); i++)
		fields[i] = cursor_fixed(&header, WORD);
	table->names = from(all, fields[3]);
	table->values = from(all, fields[6]);
	table->functions = from(all, fields[7]);
	table->function_count = min_u64(fields[0], table->functions.left / ENTRY_SIZE);
	table->flags_at = magic == MAGIC_OF_1_18 ? 37 : 41;
}

// A pointer in the file, which may be left to a relocation. 0 if it is not there.
static uint64_t pointer_at(struct image *image, uint64_t address)
{
	uint64_t value = 0;
	GElf_Shdr header;
	GElf_Rela relocation;
	image_read(image, address, &value, sizeof value);
	Elf_Data *relocations = NULL;
	for (size_t i = 0; !value && !relocations && i < 2; i++)
		relocations = elf_getdata(image_section(image, i ? ".rela" : ".rela.dyn", &header), NULL);
	for (int i = 0; relocations && gelf_getrela(relocations, i, &relocation); i++)
		if (relocation.r_offset == address)
			return (uint64_t)relocation.r_addend;
	return value;
}

// Go's code need not begin where .text does, since the system's linker puts C's first. Up to Go 1.25 the
// table's header says where it begins, and after that only the runtime's moduledata does. 0 if neither does.
static uint64_t find_text(struct image *image, uint64_t table)
{
	enum { TEXT_IN_HEADER = 3 * WORD, TEXT_IN_MODULE = 22 * WORD };
	GElf_Shdr module;
	if (image_section(image, ".go.module", &module) && pointer_at(image, module.sh_addr) == table)
		return pointer_at(image, module.sh_addr + TEXT_IN_MODULE);
	return pointer_at(image, table + TEXT_IN_HEADER);
}

static void load(struct image *image, void *zeroed)
{
	struct go_table *table = zeroed;
	GElf_Shdr header;
	Elf_Scn *section = image_section(image, ".gopclntab", &header);
	Elf_Data *data =
	    elf_rawdata(section ? section : image_section(image, ".data.rel.ro.gopclntab", &header), NULL);
	if (data && data->d_buf)
		parse_header(table, cursor_over(data->d_buf, data->d_size));
	table->text = table->function_count ? find_text(image, header.sh_addr) : 0;
	if (!table->text)
		table->function_count = 0;
}

static const struct image_table_type table_type = {sizeof(struct go_table), load};

// The entries are sorted by start, and one more gives the end of the last.
struct go_function go_function_at(struct image *image, uint64_t address)
{
	const struct go_table *table = image_table(image, &table_type);
	uint64_t offset = address - table->text, low = 0;
	for (uint64_t high = table->function_count; low < high;) {
		uint64_t middle = (low + high) / 2;
		if (word_at(table->functions, middle * ENTRY_SIZE) <= offset)
			low = middle + 1;
		else
			high = middle;
	}
	uint64_t end = word_at(table->functions, low * ENTRY_SIZE);
	if (!low || offset >= end)
		return (struct go_function){.name = ""};
	uint64_t start = word_at(table->functions, (low - 1) * ENTRY_SIZE);
	struct cursor record = from(table->functions, word_at(table->functions, (low - 1) * ENTRY_SIZE + 4));
	struct cursor name = from(table->names, word_at(record, 4));
	return (struct go_function){table->text + start, end - start, cursor_string(&name), record};
}

struct go_function go_function_named(struct image *image, const char *name)
{
	const struct go_table *table = image_table(image, &table_type);
	for (uint64_t i = 0; i < table->function_count; i++) {
		struct go_function function =
		    go_function_at(image, table->text + word_at(table->functions, i * ENTRY_SIZE));
		if (strcmp(function.name, name) == 0)
			return function;
	}
	return (struct go_function){.name = ""};
}

static bool is_in_table(struct image *image, uint64_t address)
{
	return *go_function_at(image, address).name;
}

static struct code_name name_at(struct image *image, uint64_t address)
{
	struct go_function function = go_function_at(image, address);
	return (struct code_name){must_strdup(function.name), (uint32_t)function.size, .start = function.start};
}

// Pairs of a change in the value, zigzag-encoded, and the length of code for which it then holds. -1 if none.
static int64_t value_at(const struct go_table *table, uint64_t list, uint64_t offset)
{
	struct cursor pairs = from(table->values, list);
	uint64_t value = UINT64_MAX;
	for (uint64_t end = 0; list && pairs.left;) {
		uint64_t change = cursor_uleb(&pairs);
		if (!change && end)
			break;
		value += change & 1 ? ~(change >> 1) : change >> 1;
		end += cursor_uleb(&pairs) * table->instruction_size;
		if (offset < end)
			return (int64_t)value;
	}
	return -1;
}

// A closure is called PARENT.funcN, and lies just behind its parent and any others of that.
struct go_function go_parent_of_closure(struct image *image, struct go_function closure)
{
	enum { FARTHEST = 32 };
	const char *suffix = strrchr(closure.name, '.');
	size_t length = suffix && strncmp(suffix, ".func", 5) == 0 ? (size_t)(suffix - closure.name) : 0;
	struct go_function other = closure;
	for (int i = 0; length && i < FARTHEST; i++) {
		other = go_function_at(image, other.start - 1);
		if (strncmp(other.name, closure.name, length) == 0 && !other.name[length])
			return other;
	}
	return (struct go_function){.name = ""};
}

int64_t go_frame_size(struct image *image, struct go_function function, uint64_t address)
{
	enum { FRAME_SIZES_AT = 16 };
	return value_at(image_table(image, &table_type), word_at(function.record, FRAME_SIZES_AT),
	                address - function.start);
}

bool go_is_switch_marker(struct image *image, uint64_t return_address)
{
	struct go_function function = go_function_at(image, return_address);
	return function.start == return_address && strcmp(function.name, "runtime.systemstack_switch") == 0;
}

static bool is_at(struct image *image, uint64_t address, const char *instruction)
{
	char bytes[4];
	size_t size = strlen(instruction);
	return image_read(image, address, bytes, size) == size && memcmp(bytes, instruction, size) == 0;
}

static struct rule rule_without_link(struct image *image, struct go_function function, uint64_t offset,
                                     bool is_return_address, int32_t size, bool switches_stacks)
{
	// mov %rbp, N(%rsp)
	bool saves_fp_next = !is_return_address &&
	                     (is_at(image, offset, "\x48\x89\x6c\x24") || is_at(image, offset, "\x48\x89\xac\x24"));
	// mov %rsp, %rbp; lea N(%rsp), %rbp; add $N, %rsp
	bool is_at_either_end = switches_stacks && size && !is_return_address &&
	                        (saves_fp_next || is_at(image, offset, "\x48\x89\xe5") ||
	                         is_at(image, offset, "\x48\x8d\x6c\x24") || is_at(image, offset, "\x48\x83\xc4"));
	// cgocallback makes its frame anew on the goroutine's stack.
	if (switches_stacks && !is_at_either_end && strcmp(function.name, "runtime.cgocallback") == 0)
		return (struct rule){size + WORD, 0, -WORD, is_return_address ? RULE_FROM_SP : RULE_NONE};
	if (switches_stacks && !is_at_either_end)
		return (struct rule){.kind = RULE_RUNTIME};
	return (struct rule){size + WORD, size && !saves_fp_next ? -2 * WORD : 0, -WORD, RULE_FROM_SP};
}

static struct rule rule_at(struct code *code, uint64_t offset, bool is_return_address)
{
	const struct go_table *table = image_table(code->image, &table_type);
	uint64_t address = offset - is_return_address;
	struct go_function function = go_function_at(code->image, address);
	uint64_t flags = word_at(function.record, table->flags_at - 1) >> 8;
	int64_t size = go_frame_size(code->image, function, address);
	if (!HAS_LINK_REGISTER && is_return_address && go_is_switch_marker(code->image, offset))
		return (struct rule){.kind = RULE_RUNTIME};
	// mcall and morestack never return. The others that switch stacks have callers on the goroutine's.
	if ((flags & FLAG_IS_ROOT) || strcmp(function.name, "runtime.mcall") == 0 ||
	    strcmp(function.name, "runtime.morestack") == 0)
		return (struct rule){.kind = RULE_ROOT};
	if ((HAS_LINK_REGISTER && (flags & FLAG_SWITCHES_STACKS)) || size < 0 || size > INT32_MAX - WORD)
		return (struct rule){.kind = RULE_NONE};
	// Go keeps a link register at the bottom of the frame.
	return HAS_LINK_REGISTER ? (struct rule){(int32_t)size, 0, (int32_t)-size, RULE_FROM_SP}
	                         : rule_without_link(code->image, function, offset, is_return_address,
	                                             (int32_t)size, flags & FLAG_SWITCHES_STACKS);
}

const struct runtime_unwinder go_unwinder = {.owns = is_in_table,
                                             .name = name_at,
                                             .rule = rule_at,
                                             .step = go_step_to_goroutine,
                                             .describes_all_frames = true};
