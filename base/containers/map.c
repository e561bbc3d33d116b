#include "base/containers/map.h"

#include <string.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

#include "base/alloc.h"

static size_t home_of(const struct map *map, uint64_t key, uint64_t subkey)
{
	uint64_t mixed = (key * 0x9e3779b97f4a7c15) ^ subkey;
	mixed = (mixed ^ (mixed >> 32)) * 0xd6e8feb86659fd93;
	return (mixed ^ (mixed >> 32)) & (map->capacity - 1);
}

// The entry with this key, or the free one where it belongs.
static struct map_entry *probe(const struct map *map, uint64_t key, uint64_t subkey)
{
	for (size_t at = home_of(map, key, subkey);; at = (at + 1) & (map->capacity - 1)) {
		struct map_entry *entry = &map->entries[at];
		if (!entry->value || (entry->key == key && entry->subkey == subkey))
			return entry;
	}
}

static void grow(struct map *map)
{
	struct map old = *map;
	map->capacity = old.capacity ? old.capacity * 2 : 16;
	map->entries = must_calloc(map->capacity, sizeof *map->entries);
	map_each (entry, &old)
		*probe(map, entry->key, entry->subkey) = *entry;
	free(old.entries);
}

uint64_t map_get(const struct map *map, uint64_t key, uint64_t subkey)
{
	return map->count ? probe(map, key, subkey)->value : 0;
}

void map_prefetch(const struct map *map, uint64_t key, uint64_t subkey)
{
	if (map->count)
		__builtin_prefetch(&map->entries[home_of(map, key, subkey)]);
}

void map_put(struct map *map, uint64_t key, uint64_t subkey, uint64_t value)
{
	if (!value) {
		map_remove(map, key, subkey);
		return;
	}
	if (map->count * 4 >= map->capacity * 3)
		grow(map);
	struct map_entry *entry = probe(map, key, subkey);
	map->count += !entry->value;
	*entry = (struct map_entry){key, subkey, value};
}

void map_remove(struct map *map, uint64_t key, uint64_t subkey)
{
	if (!map_get(map, key, subkey))
		return;
	// Later entries of the same run move back, so that no probe stops early at the hole.
	size_t mask = map->capacity - 1, hole = (size_t)(probe(map, key, subkey) - map->entries);
	for (size_t at = (hole + 1) & mask; map->entries[at].value; at = (at + 1) & mask) {
		size_t home = home_of(map, map->entries[at].key, map->entries[at].subkey);
		if (((at - home) & mask) >= ((at - hole) & mask)) {
			map->entries[hole] = map->entries[at];
			hole = at;
		}
	}
	map->entries[hole].value = 0;
	map->count--;
}

void map_free(struct map *map)
{
	free(map->entries);
	*map = (struct map){0};
}

void map_free_with_values(struct map *map)
{
	map_each (entry, map)
		free((void *)(uintptr_t)entry->value);
	map_free(map);
}

struct text_key map_key_of_bytes(const void *bytes, size_t size, uint64_t number)
{
	XXH128_hash_t hash = XXH3_128bits_withSeed(bytes, size, number);
	return (struct text_key){hash.low64, hash.high64};
}

struct text_key map_key_of_text(const char *text, uint64_t number)
{
	return map_key_of_bytes(text, strlen(text), number);
}
