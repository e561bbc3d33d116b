// A hash map from a pair of integers to a non-zero integer or pointer. A zeroed one is empty.
// It is on the path of every frame, and reports failed allocations through alloc.h.
#pragma once

#include "base/containers/array.h"

struct map_entry {
	uint64_t key, subkey;
	uint64_t value; // 0 marks a free entry
};

struct map {
	struct map_entry *entries;
	size_t count, capacity;
};

// Gives 0 for a missing key.
uint64_t map_get(const struct map *map, uint64_t key, uint64_t subkey);
// Has the CPU fetch where the key would be.
void map_prefetch(const struct map *map, uint64_t key, uint64_t subkey);
void map_put(struct map *map, uint64_t key, uint64_t subkey, uint64_t value);
void map_remove(struct map *map, uint64_t key, uint64_t subkey);
void map_free(struct map *map);
// For a map whose values came from malloc.
void map_free_with_values(struct map *map);

static inline void *map_get_pointer(const struct map *map, uint64_t key, uint64_t subkey)
{
	return (void *)(uintptr_t)map_get(map, key, subkey);
}

static inline void map_put_pointer(struct map *map, uint64_t key, uint64_t subkey, void *value)
{
	map_put(map, key, subkey, (uintptr_t)value);
}

// 128 bits that stand for a text, and a number that goes with it, as a key.
struct text_key {
	uint64_t key, subkey;
};
struct text_key map_key_of_text(const char *text, uint64_t number);
struct text_key map_key_of_bytes(const void *bytes, size_t size, uint64_t number);

// The item of an array that a map of indexes has under a key. A new key gets the item given.
#define array_intern(array, map, key, subkey, ...) \
	({ \
		array_reserve(array, (array)->count + 1); \
		uint64_t position = map_get(map, key, subkey); \
		if (!position) { \
			(array)->items[(array)->count] = (__typeof__(*(array)->items))__VA_ARGS__; \
			map_put(map, key, subkey, position = ++(array)->count); \
		} \
		&(array)->items[position - 1]; \
	})

#define array_intern_index(array, ...) \
	((uint32_t)({ \
		__auto_type interned = array_intern(array, __VA_ARGS__); \
		interned - (array)->items; \
	}))

#define map_each(entry, map) \
	for (struct map_entry *entry = (map)->entries; entry && entry < (map)->entries + (map)->capacity; entry++) \
		if (entry->value)
