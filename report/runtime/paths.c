// Finds what keeps a growing class alive. Each object gets the classes along its shortest path from a root. The
// first object of a class is seldom one that leaks, so the answer is the path that has gained most bytes.
#include "report/runtime/heap.h"

enum { LONGEST_PATH = 24, MOST_PATHS = 1 << 20 };

typedef ARRAY(struct root_range) ranges_t;

static uint32_t path_of_root(struct runtime *runtime, struct heap *heap, const ranges_t *ranges, uint64_t slot)
{
	size_t below = array_count_up_to(ranges, slot);
	const struct root_range *range = below ? &ranges->items[below - 1] : NULL;
	char *text;
	if (!range || slot - range->start >= max_u64(range->size, 1))
		text = must_strdup("a root of the runtime");
	else if (range->kind == ROOT_STATIC && range->key)
		text = must_format("a static field of %s",
		                   runtime_class_name(runtime, runtime_class_of_object(runtime, range->key)));
	else
		text = must_strdup(range->kind == ROOT_STACK ? "a thread's stack" : range->name);
	struct text_key key = map_key_of_text(text, 0);
	struct heap_path *path = array_intern(&runtime->paths, &heap->paths, key.key, key.subkey, {0});
	if (!path->root)
		runtime_set_text(runtime, &path->root, text);
	free(text);
	return (uint32_t)(path - runtime->paths.items);
}

// A class that is on the path already takes it back there, so that a list or a tree is one step.
static uint32_t path_with(struct runtime *runtime, struct heap *heap, uint32_t before, uint32_t class)
{
	uint32_t path = (uint32_t)map_get(&heap->paths, before, class), length = 0;
	if (path)
		return path;
	for (path = before; path && runtime->paths.items[path].class != class;
	     path = runtime->paths.items[path].before)
		length++;
	if (!path && (length > LONGEST_PATH || runtime->paths.count >= MOST_PATHS))
		return before;
	if (!path) {
		path = (uint32_t)runtime->paths.count;
		array_push(&runtime->paths, {before, class});
	}
	map_put(&heap->paths, before, class, path);
	return path;
}

typedef ARRAY(struct heap_object *) queue_t;

static void reach(struct runtime *runtime, struct heap *heap, queue_t *queue, uint64_t address, uint32_t before)
{
	struct heap_object *object = heap_object_at(heap, address);
	if (!object || object->path)
		return;
	object->path = path_with(runtime, heap, before, heap->shot.classes.items[object->entry].class);
	array_push(queue, object);
}

static void search_from_roots(struct runtime *runtime, struct heap *heap)
{
	ranges_t ranges = {0};
	queue_t queue = {0};
	map_each (entry, &heap->ranges)
		array_push(&ranges, *(struct root_range *)entry->value);
	array_sort(&ranges, compare_keys);
	array_each (root, &heap->roots)
		reach(runtime, heap, &queue, root->object, path_of_root(runtime, heap, &ranges, root->slot));
	for (size_t next = 0; next < queue.count; next++) {
		const struct heap_object *object = queue.items[next];
		for (size_t i = object->first_reference; i < heap_end_of_references(heap, object); i++)
			reach(runtime, heap, &queue, heap->references.items[i], object->path);
	}
	array_free(&ranges);
	array_free(&queue);
}

void heap_find_paths(struct runtime *runtime, struct heap *heap)
{
	struct map bytes = {0};
	search_from_roots(runtime, heap);
	array_each (object, &heap->objects) {
		uint32_t class = heap->shot.classes.items[object->entry].class;
		if (object->path)
			map_put(&bytes, object->path, class, map_get(&bytes, object->path, class) + object->size);
	}
	uint64_t *most_gained = must_calloc(heap->shot.classes.count + 1, sizeof *most_gained);
	map_each (sum, &bytes) {
		uint64_t gain = saturating_sub(sum->value, map_get(&heap->bytes_before, sum->key, sum->subkey));
		size_t entry = map_get(&heap->entries, sum->subkey, 0) - 1;
		if (gain > most_gained[entry]) {
			most_gained[entry] = gain;
			heap->shot.classes.items[entry].path = (uint32_t)sum->key;
		}
	}
	free(most_gained);
	map_free(&heap->bytes_before);
	heap->bytes_before = bytes;
}

uint32_t heap_holder(const struct runtime *runtime, const struct heap_class *entry)
{
	// A path that was cut short does not end in the class itself.
	const struct heap_path *path = &runtime->paths.items[entry->path];
	return path->class == entry->class ? path->before : entry->path;
}
