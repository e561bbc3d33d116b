#include "unwind/jit/source_map.h"

enum { MOST_PLACES = 256, LONGEST_STRING = 64 * 1024 };

static void put_string(struct source_map_builder *builder, const char *text)
{
	struct text_key key = map_key_of_text(text, 0);
	uint64_t position = map_get(&builder->offset_of_string, key.key, key.subkey);
	if (!position) {
		map_put(&builder->offset_of_string, key.key, key.subkey, position = builder->strings.count + 1);
		bytes_string(&builder->strings, text);
	}
	bytes_uleb(&builder->entries, position - 1);
}

void source_map_add(struct source_map_builder *builder, uint64_t offset, const struct source_place *places,
                    size_t count)
{
	bytes_uleb(&builder->entries, offset);
	bytes_uleb(&builder->entries, count);
	for (size_t i = 0; i < count; i++) {
		put_string(builder, places[i].function);
		put_string(builder, places[i].file);
		bytes_uleb(&builder->entries, places[i].line);
	}
}

bytes_t source_map_finish(struct source_map_builder *builder)
{
	bytes_t map = {0};
	if (builder->strings.count) {
		bytes_uleb(&map, builder->strings.count);
		bytes_append(&map, builder->strings.items, builder->strings.count);
		bytes_append(&map, builder->entries.items, builder->entries.count);
	}
	array_free(&builder->strings);
	array_free(&builder->entries);
	map_free(&builder->offset_of_string);
	return map;
}

static const char *string_at(struct cursor strings, uint64_t offset)
{
	cursor_take(&strings, offset);
	strings.left = min_u64(strings.left, LONGEST_STRING);
	return cursor_string(&strings);
}

static void read_places(struct cursor strings, struct cursor *entry, source_places_t *places)
{
	for (uint64_t count = cursor_uleb(entry); count && entry->left; count--) {
		struct source_place place = {.function = string_at(strings, cursor_uleb(entry))};
		place.file = string_at(strings, cursor_uleb(entry));
		place.line = (uint32_t)cursor_uleb(entry);
		if (places->count < MOST_PLACES)
			array_push(places, place);
	}
}

void source_map_find(struct cursor map, uint64_t offset, source_places_t *places)
{
	struct cursor strings = cursor_take(&map, cursor_uleb(&map)), found = {0};
	while (map.left && cursor_uleb(&map) <= offset) {
		found = map;
		for (uint64_t numbers = 3 * cursor_uleb(&map); numbers && map.left; numbers--)
			cursor_uleb(&map);
	}
	read_places(strings, &found, places);
}

static void read_offset(struct source_map_reader *reader)
{
	reader->next_offset = reader->entries.left ? cursor_uleb(&reader->entries) : UINT64_MAX;
}

struct source_map_reader source_map_read(struct cursor map)
{
	struct source_map_reader reader = {cursor_take(&map, cursor_uleb(&map))};
	reader.entries = map;
	read_offset(&reader);
	return reader;
}

void source_map_next(struct source_map_reader *reader, source_places_t *places)
{
	places->count = 0;
	read_places(reader->strings, &reader->entries, places);
	read_offset(reader);
}
