#include "sampler/runtimes/jvm/vm/layout.h"

#include <stdio.h>

#include "sampler/target/target.h"
#include "unwind/symbols/data_symbols.h"

enum { PAGE = 4096, MOST_PAGES = 2048, MOST_ENTRIES = 8192, LONGEST_NAME = 128 };

// The tables and their thousands of names lie in a few hundred pages.
struct tables {
	int pid;
	const struct code_range *library;
	struct map pages;
	struct map values; // by name, plus 1
};

static const uint8_t *page_at(struct tables *tables, uint64_t address)
{
	static const uint8_t zeros[PAGE];
	uint8_t *page = map_get_pointer(&tables->pages, address, 0);
	if (page || tables->pages.count == MOST_PAGES)
		return page ? page : zeros;
	map_put_pointer(&tables->pages, address, 0, page = must_calloc(PAGE, 1));
	// A core file may leave out what the library's own file has.
	if (!target_read_memory(tables->pid, address, page, PAGE))
		image_read(tables->library->code->image, address - tables->library->bias, page, PAGE);
	return page;
}

static uint64_t number_at(struct tables *tables, uint64_t address, size_t size)
{
	uint64_t number = 0;
	memcpy(&number, page_at(tables, address - address % PAGE) + address % PAGE,
	       min_u64(size, PAGE - address % PAGE));
	return number;
}

struct name {
	char text[LONGEST_NAME];
};

// Follows the pointer at that address.
static struct name name_at(struct tables *tables, uint64_t address)
{
	struct name name = {""};
	uint64_t start = number_at(tables, address, WORD);
	for (size_t i = 0; start && i < LONGEST_NAME - 1; i++)
		if (!(name.text[i] = (char)number_at(tables, start + i, 1)))
			break;
	return name;
}

static uint64_t exported(struct tables *tables, const char *table, const char *suffix)
{
	char name[LONGEST_NAME];
	snprintf(name, sizeof name, "gHotSpotVM%s%s", table, suffix);
	const struct symbol *symbol = data_symbols_named(tables->library->code->image, name);
	return symbol ? number_at(tables, symbol->start + tables->library->bias, WORD) : 0;
}

static void define(struct tables *tables, const char *first, const char *second, const char *third,
                   uint64_t value)
{
	char name[3 * LONGEST_NAME];
	snprintf(name, sizeof name, "%s%s%s", first, second, third);
	struct text_key key = map_key_of_text(name, 0);
	if (value != ABSENT)
		map_put(&tables->values, key.key, key.subkey, value + 1);
}

static uint64_t value_of_any(const struct tables *tables, const char *const *names)
{
	uint64_t value = ABSENT;
	for (; *names && value == ABSENT; names++) {
		struct text_key key = map_key_of_text(*names, 0);
		value = map_get(&tables->values, key.key, key.subkey) - 1;
	}
	return value;
}

#define value_of(tables, ...) value_of_any(tables, (const char *const[]){__VA_ARGS__, NULL})

static void read_fields(struct tables *tables)
{
	uint64_t entry = exported(tables, "Struct", "s"), stride = exported(tables, "Struct", "EntryArrayStride"),
	         owner_at = exported(tables, "Struct", "EntryTypeNameOffset"),
	         name_offset = exported(tables, "Struct", "EntryFieldNameOffset"),
	         type_at = exported(tables, "Struct", "EntryTypeStringOffset"),
	         is_static_at = exported(tables, "Struct", "EntryIsStaticOffset"),
	         offset_at = exported(tables, "Struct", "EntryOffsetOffset"),
	         address_at = exported(tables, "Struct", "EntryAddressOffset");
	for (size_t i = 0; i < MOST_ENTRIES && number_at(tables, entry + owner_at, WORD); i++, entry += stride) {
		struct name owner = name_at(tables, entry + owner_at), name = name_at(tables, entry + name_offset);
		bool is_static = number_at(tables, entry + is_static_at, sizeof(int32_t));
		define(tables, owner.text, "::", name.text,
		       number_at(tables, entry + (is_static ? address_at : offset_at), WORD));
		if (strcmp(name.text, "_threadObj") == 0)
			define(tables, name.text, " is ", name_at(tables, entry + type_at).text, true);
	}
}

static void read_values(struct tables *tables, const char *table, const char *name_suffix,
                        const char *value_suffix, size_t size, const char *prefix)
{
	uint64_t entry = exported(tables, table, "s"), stride = exported(tables, table, "EntryArrayStride"),
	         name_offset = exported(tables, table, name_suffix),
	         value_at = exported(tables, table, value_suffix);
	for (size_t i = 0; i < MOST_ENTRIES && number_at(tables, entry + name_offset, WORD); i++, entry += stride)
		define(tables, prefix, name_at(tables, entry + name_offset).text, "",
		       number_at(tables, entry + value_at, size));
}

static void read_flags(struct tables *tables)
{
	uint64_t entry = number_at(tables, value_of(tables, "JVMFlag::flags", "Flag::flags"), WORD),
	         count = number_at(tables, value_of(tables, "JVMFlag::numFlags", "Flag::numFlags"), WORD),
	         stride = value_of(tables, "sizeof JVMFlag", "sizeof Flag"),
	         name_offset = value_of(tables, "JVMFlag::_name", "Flag::_name"),
	         address_at = value_of(tables, "JVMFlag::_addr", "Flag::_addr");
	for (size_t i = 0; i < min_u64(count, MOST_ENTRIES); i++, entry += stride)
		define(tables, "flag ", name_at(tables, entry + name_offset).text, "",
		       number_at(tables, entry + address_at, WORD));
}

static bool read_tables(struct tables *tables, struct jvm_layout *layout)
{
	read_fields(tables);
	uint64_t thread_count = value_of(tables, "Threads::_number_of_threads");
	if (thread_count == ABSENT || !number_at(tables, thread_count, sizeof(int32_t)))
		return false;
	read_values(tables, "Type", "EntryTypeNameOffset", "EntrySizeOffset", WORD, "sizeof ");
	read_values(tables, "IntConstant", "EntryNameOffset", "EntryValueOffset", sizeof(int32_t), "");
	read_values(tables, "LongConstant", "EntryNameOffset", "EntryValueOffset", WORD, "");
	read_flags(tables);
#define FILL_MEMBER(member, ...) layout->member = value_of(tables, __VA_ARGS__);
	EACH_LAYOUT_MEMBER(FILL_MEMBER)
	layout->thread_object_is_handle = value_of(tables, "_threadObj is OopHandle") != ABSENT;
	// The tables give that field no type. It became a handle when monitors left their blocks, in JDK 16.
	layout->monitor_object_is_handle = value_of(tables, "ObjectSynchronizer::_in_use_list") != ABSENT ||
	                                   value_of(tables, "ObjectMonitor::_metadata") != ABSENT;
	return true;
}

bool jvm_layout_read(struct jvm_layout *layout, int pid, const struct code_range *library)
{
	struct tables tables = {pid, library};
	bool is_read = !library->code->image->is_i386 && read_tables(&tables, layout);
	map_free_with_values(&tables.pages);
	map_free(&tables.values);
	return is_read;
}
