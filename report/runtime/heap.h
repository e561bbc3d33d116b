// The heapshot that is being read. Its objects are kept only if their references are wanted.
#pragma once

#include "report/runtime/gathering.h"

struct heap_object {
	uint64_t size;
	uint32_t entry; // its class's, in the heapshot
	uint32_t path;  // the shortest from a root, once that is known
	size_t first_reference;
};

struct heap_root {
	uint64_t slot, object;
};

struct root_range {
	uint64_t start, size, key;
	unsigned kind;
	char name[101]; // cut to fit
};

struct heap {
	bool is_open;
	struct heapshot shot;
	struct map entries, entries_before; // by class, counted from 1
	ARRAY(struct heap_object) objects;
	struct map object_at; // counted from 1
	ARRAY(uint64_t) references;
	ARRAY(struct heap_root) roots;
	struct map ranges;              // by start
	struct map paths, bytes_before; // by path and class
	uint64_t kept_size;             // of the heapshots that are done
};

static inline struct heap_object *heap_object_at(const struct heap *heap, uint64_t address)
{
	uint64_t position = map_get(&heap->object_at, address, 0);
	return position ? &heap->objects.items[position - 1] : NULL;
}

static inline size_t heap_end_of_references(const struct heap *heap, const struct heap_object *object)
{
	return object + 1 < heap->objects.items + heap->objects.count ? object[1].first_reference
	                                                              : heap->references.count;
}

// paths.c. Gives each class of the heapshot the path by which it has grown most.
void heap_find_paths(struct runtime *runtime, struct heap *heap);
