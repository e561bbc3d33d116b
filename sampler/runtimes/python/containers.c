// Dicts, attributes, modules, lists and sets.
//
// The hash of a string differs from one process to the next, so a dict is searched from end to end. Where a
// name was found is tried first the next time.
#include "sampler/runtimes/python/python.h"

#define SHORTEST_SEARCH_INTERVAL (10 * MILLISECOND)
// After a search, which keeps those to about 1% of a core while the program imports.
#define PAUSE_FOR_MODULE (100 * MICROSECOND)

enum {
	POINTER = sizeof(uint64_t),
	MOST_ENTRIES = 1 << 17,
	MOST_KEY_POSITIONS = 1 << 12,
};

// An entry is a key and a value, in some tables after the key's hash.
struct entries {
	uint64_t first_key, size, count;
};

static struct entries entries_of(struct python_view *view, uint64_t keys)
{
	const struct python_layout *layout = &view->python->layout;
	uint64_t index_size, count = python_word(view, keys + layout->dict.entry_count);
	bool has_hashes = true;
	if (layout->minor >= 11) {
		index_size = UINT64_C(1) << python_number(view, keys + layout->dict.index_size, 1) % 64;
		has_hashes = python_number(view, keys + layout->dict.kind, 1) == layout->dict.kind_with_hashes;
	} else {
		uint64_t slots = python_word(view, keys + layout->dict.index_size);
		index_size = slots * (slots <= UINT8_MAX ? 1 : slots <= UINT16_MAX ? 2 : 4);
	}
	return (struct entries){keys + layout->dict.index + index_size + (has_hashes ? POINTER : 0),
	                        has_hashes ? 3 * POINTER : 2 * POINTER,
	                        count <= min_u64(index_size, MOST_ENTRIES) ? count : 0};
}

static bool has_key(struct python_view *view, const struct entries *entries, uint64_t position,
                    const char *name)
{
	const struct python_layout *layout = &view->python->layout;
	uint64_t key =
	    position < entries->count ? python_word(view, entries->first_key + position * entries->size) : 0;
	return python_word(view, key + layout->type) == view->python->text_type &&
	       python_word(view, key + layout->text_length) == strlen(name) &&
	       python_has_text(view, key + layout->ascii_data, name);
}

// Objects of one class share their keys, and then each has its `values` apart.
static uint64_t look_up(struct python_view *view, uint64_t keys, uint64_t values, const char *name)
{
	struct map *positions = &view->python->key_positions;
	struct entries entries = entries_of(view, keys);
	uint64_t position = map_get(positions, keys, (uintptr_t)name);
	if (!has_key(view, &entries, position, name)) {
		for (position = 0; position < entries.count && !has_key(view, &entries, position, name);)
			position++;
		if (position == entries.count)
			return 0;
		if (positions->count >= MOST_KEY_POSITIONS)
			map_free(positions);
		if (position)
			map_put(positions, keys, (uintptr_t)name, position);
	}
	return python_word(view, values ? values + view->python->layout.dict.first_value + position * POINTER
	                                : entries.first_key + position * entries.size + POINTER);
}

uint64_t python_dict_item(struct python_view *view, uint64_t dict, const char *name)
{
	const struct python_layout *layout = &view->python->layout;
	if (python_kind_of(view, dict) != KIND_DICT)
		return 0;
	return look_up(view, python_word(view, dict + layout->dict.keys),
	               python_word(view, dict + layout->dict.values), name);
}

// Such a number is its own hash.
uint64_t python_dict_item_at(struct python_view *view, uint64_t dict, uint64_t number)
{
	if (python_kind_of(view, dict) != KIND_DICT)
		return 0;
	struct entries entries = entries_of(view, python_word(view, dict + view->python->layout.dict.keys));
	for (uint64_t i = 0, key = entries.first_key; i < entries.count; i++, key += entries.size)
		if (python_word(view, key - POINTER) == number && python_word(view, key))
			return python_word(view, key + POINTER);
	return 0;
}

// From 3.11, an object has only values until something asks for its dict.
uint64_t python_attribute(struct python_view *view, uint64_t object, const char *name)
{
	const struct python_layout *layout = &view->python->layout;
	uint64_t type = python_word(view, object + layout->type),
	         flags = python_word(view, type + layout->class.flags);
	if (!(flags & layout->class.managed_dict_flag)) {
		int64_t offset = (int64_t)python_word(view, type + layout->class.dict_offset);
		return offset > 0 ? python_dict_item(view, python_word(view, object + (uint64_t)offset), name) : 0;
	}
	uint64_t dict = python_word(view, object - layout->dict.before_object), values = 0;
	if (layout->minor == 11)
		values = python_word(view, object - layout->dict.values_before_object);
	else if (layout->minor == 12)
		values = dict & 1 ? dict + 1 : 0;
	else if (!dict && (flags & layout->class.inline_values_flag))
		values = object + python_word(view, type + layout->class.object_size);
	return values ? look_up(view, python_word(view, type + layout->class.shared_keys), values, name)
	              : python_dict_item(view, dict, name);
}

uint64_t python_module_globals(struct python_view *view, struct python_module *module, const char *name)
{
	const struct python_layout *layout = &view->python->layout;
	uint64_t now = clock_now();
	if (module->globals || now < module->search_due)
		return module->globals;
	uint64_t modules = python_word(view, python_main_interpreter(view) + layout->modules);
	uint64_t count = python_word(view, modules + layout->dict.used);
	uint64_t searched = count == module->modules_seen ? 0 : min_u64(count, MOST_ENTRIES);
	uint64_t found = searched ? python_dict_item(view, modules, name) : 0;
	if (python_kind_of(view, found) == KIND_MODULE)
		module->globals = python_word(view, found + layout->module_dict);
	// A search can miss while an import changes the dict, so only one that has found it at rest counts.
	module->modules_seen = count == module->modules_before ? count : 0;
	module->modules_before = count;
	module->search_due = now + max_u64(searched * PAUSE_FOR_MODULE, SHORTEST_SEARCH_INTERVAL);
	return module->globals;
}

// An entry of a set is a member and its hash, which is -1 once that has been removed.
void python_add_members(struct python_view *view, uint64_t container, python_objects_t *members, size_t most)
{
	const struct python_layout *layout = &view->python->layout;
	enum python_kind kind = python_kind_of(view, container);
	bool is_set = kind == KIND_SET;
	if (!is_set && kind != KIND_LIST)
		return;
	uint64_t entry = python_word(view, container + (is_set ? layout->set_table : layout->list_items));
	uint64_t count = is_set ? python_word(view, container + layout->set_mask) + 1
	                        : python_word(view, container + layout->size);
	for (count = min_u64(count, MOST_ENTRIES); count && members->count < most; count--) {
		uint64_t member = python_word(view, entry);
		if (member && !(is_set && python_word(view, entry + POINTER) == UINT64_MAX))
			array_push(members, member);
		entry += is_set ? 2 * POINTER : POINTER;
	}
}
