// Growable arrays. A zeroed one is empty. Growing moves the items.
#pragma once

#include <string.h>

#include "base/alloc.h"

#define ARRAY(type) \
	struct { \
		type *items; \
		size_t count, capacity; \
	}

static inline void *array_grow(void *items, size_t *capacity, size_t needed, size_t item_size)
{
	if (items && needed <= *capacity)
		return items;
	*capacity = max_u64(max_u64(needed, 8), *capacity * 2);
	return must_realloc(items, *capacity, item_size);
}

#define array_item_size(array) sizeof(__typeof__(*(array)->items))

#define array_reserve(array, needed) \
	((array)->items = array_grow((array)->items, &(array)->capacity, needed, array_item_size(array)))

#define array_push(array, ...) \
	({ \
		__typeof__(*(array)->items) pushed = __VA_ARGS__; \
		array_reserve(array, (array)->count + 1); \
		(array)->items[(array)->count++] = pushed; \
	})

#define array_insert(array, index, item) \
	({ \
		array_push(array, item); \
		memmove((array)->items + (index) + 1, (array)->items + (index), \
		        ((array)->count - 1 - (index)) * array_item_size(array)); \
		(array)->items[index] = (item); \
	})

#define reverse_items(items, count) \
	({ \
		for (size_t low = 0, high = (count); low + 1 < high; low++, high--) { \
			__auto_type swapped = (items)[low]; \
			(items)[low] = (items)[high - 1]; \
			(items)[high - 1] = swapped; \
		} \
	})

// Removes an item by moving the last one into its place.
#define array_remove(array, index) ((array)->items[index] = (array)->items[--(array)->count])

#define array_sort(array, compare) \
	((array)->count ? qsort((array)->items, (array)->count, array_item_size(array), compare) : (void)0)

static inline size_t count_keys_up_to(const void *items, size_t count, size_t item_size, uint64_t key)
{
	size_t low = 0;
	while (low < count) {
		size_t middle = low + (count - low) / 2;
		if (*(const uint64_t *)((const char *)items + middle * item_size) <= key)
			low = middle + 1;
		else
			count = middle;
	}
	return low;
}

// For items that begin with a uint64_t and are sorted by it: how many have that at or below `key`.
#define array_count_up_to(array, key) \
	count_keys_up_to((array)->items, (array)->count, array_item_size(array), key)

// For qsort, with such items.
static inline int compare_keys(const void *left, const void *right)
{
	return compare_u64(*(const uint64_t *)left, *(const uint64_t *)right);
}

#define array_free(array) (free((array)->items), (array)->items = NULL, (array)->count = (array)->capacity = 0)

// `item` points at each item in turn. The array must not grow meanwhile.
#define array_each(item, array) \
	for (__auto_type item = (array)->items; item && item < (array)->items + (array)->count; item++)
