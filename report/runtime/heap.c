// Adds heapshots up by class.
#include "report/runtime/heap.h"

enum { OLD_ROOT_PINS = 0x100 };

static void add_object(struct runtime *runtime, struct heap *heap, const struct runtime_event *event)
{
	bool keeps_objects = runtime->request.keeps_traces || runtime->request.finds_paths;
	if (event->size) {
		uint32_t class = runtime_class_of_object(runtime, event->id);
		struct heap_class *entry = array_intern(&heap->shot.classes, &heap->entries, class, 0, {class});
		entry->objects++;
		entry->bytes += event->size;
		if (keeps_objects) {
			array_push(&heap->objects,
			           {event->size, (uint32_t)(entry - heap->shot.classes.items), 0, heap->references.count});
			map_put(&heap->object_at, event->object, 0, heap->objects.count);
		}
	}
	// The events that continue an object follow it at once.
	if (keeps_objects && heap->objects.count &&
	    map_get(&heap->object_at, event->object, 0) == heap->objects.count)
		for (size_t i = 1; i < event->count; i += 2)
			array_push(&heap->references, event->list[i]);
}

static int by_class_and_weight(const void *left, const void *right)
{
	const struct referrer *a = left, *b = right;
	return a->class != b->class ? compare_u64(a->class, b->class) : compare_u64(b->references, a->references);
}

static void count_references(const struct runtime *runtime, struct heap *heap)
{
	struct heapshot *shot = &heap->shot;
	struct heap_class *classes = shot->classes.items;
	struct map index = {0};
	array_each (object, &heap->objects) {
		for (size_t i = object->first_reference; i < heap_end_of_references(heap, object); i++) {
			const struct heap_object *target = heap_object_at(heap, heap->references.items[i]);
			uint32_t to = target ? classes[target->entry].class : 0, from = classes[object->entry].class;
			if (target)
				array_intern(&shot->referrers, &index, to, from, {to, 0, from})->references++;
		}
	}
	array_sort(&shot->referrers, by_class_and_weight);
	map_free(&index);
	array_each (root, &heap->roots) {
		const struct heap_object *object = heap_object_at(heap, root->object);
		if (!object)
			continue;
		classes[object->entry].root_references++;
		classes[object->entry].pinning_references +=
		    runtime->header.version <= 14 && (root->slot & OLD_ROOT_PINS);
	}
	shot->roots = heap->roots.count;
}

static void forget_shot(struct heap *heap)
{
	array_free(&heap->shot.classes);
	array_free(&heap->shot.referrers);
	array_free(&heap->objects);
	array_free(&heap->references);
	array_free(&heap->roots);
	map_free(&heap->object_at);
	map_free(&heap->entries);
	heap->is_open = false;
}

static void end_shot(struct runtime *runtime, struct heap *heap)
{
	struct heapshot *shot = &heap->shot;
	array_each (entry, &shot->classes) {
		uint64_t position = map_get(&heap->entries_before, entry->class, 0);
		struct heap_class before =
		    position ? runtime->heapshots.items[runtime->heapshots.count - 1].classes.items[position - 1]
		             : (struct heap_class){0};
		entry->was_there = position;
		entry->more_objects = (int64_t)(entry->objects - before.objects);
		entry->more_bytes = (int64_t)(entry->bytes - before.bytes);
		shot->objects += entry->objects;
		shot->bytes += entry->bytes;
	}
	if (runtime->request.keeps_traces)
		count_references(runtime, heap);
	if (runtime->request.finds_paths)
		heap_find_paths(runtime, heap);
	heap->kept_size += sizeof *shot + shot->classes.capacity * sizeof(struct heap_class) +
	                   shot->referrers.capacity * sizeof(struct referrer);
	array_push(&runtime->heapshots, *shot);
	*shot = (struct heapshot){0};
	map_free(&heap->entries_before);
	heap->entries_before = heap->entries;
	heap->entries = (struct map){0};
	forget_shot(heap);
}

static void change_range(struct heap *heap, const struct runtime_event *event)
{
	struct root_range *range = event->type == EVENT_ROOT_RANGE_ADDED ? must_new(struct root_range) : NULL;
	if (range) {
		*range = (struct root_range){event->id, event->size, event->parent, event->kind};
		snprintf(range->name, sizeof range->name, "%s", event->text);
	}
	free(map_get_pointer(&heap->ranges, event->id, 0));
	map_put_pointer(&heap->ranges, event->id, 0, range);
}

void heap_take(struct runtime *runtime, const struct runtime_event *event)
{
	if (!runtime->gathering->heap)
		runtime->gathering->heap = must_new(struct heap);
	struct heap *heap = runtime->gathering->heap;
	bool is_range = event->type == EVENT_ROOT_RANGE_ADDED || event->type == EVENT_ROOT_RANGE_REMOVED;
	if (is_range && runtime->request.finds_paths) {
		change_range(heap, event);
	} else if (event->type == EVENT_HEAPSHOT_BEGIN) {
		// Drop a heapshot that never ended, since it would show the heap as shrunk.
		forget_shot(heap);
		heap->is_open = true;
		heap->shot.time = saturating_sub(event->time, runtime->start);
	} else if (heap->is_open && event->type == EVENT_HEAP_OBJECT) {
		add_object(runtime, heap, event);
	} else if (heap->is_open && event->type == EVENT_ROOTS) {
		for (size_t i = 0; i < event->count; i += 2)
			array_push(&heap->roots, {event->list[i], event->list[i + 1]});
	} else if (heap->is_open && event->type == EVENT_HEAPSHOT_END) {
		end_shot(runtime, heap);
	}
}

uint64_t heap_size(const struct heap *heap)
{
	enum { BYTES_PER_OBJECT = 72, BYTES_PER_RANGE = 160 };
	return !heap ? 0
	             : heap->kept_size + heap->objects.count * BYTES_PER_OBJECT +
	                   heap->references.count * sizeof(uint64_t) +
	                   heap->roots.count * sizeof(struct heap_root) + heap->ranges.count * BYTES_PER_RANGE;
}

void heap_free(struct heap *heap)
{
	if (!heap)
		return;
	forget_shot(heap);
	map_free_with_values(&heap->ranges);
	map_free(&heap->entries_before);
	map_free(&heap->paths);
	map_free(&heap->bytes_before);
	free(heap);
}
