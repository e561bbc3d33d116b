// Numbers the objects that threads wait on. A collection changes an object's address, and an idle monitor is
// taken from its object, so an object is recognised by whichever of the two it has kept.
#include <stdio.h>

#include "sampler/runtimes/jvm/waits/waits.h"

enum { MOST_KEPT = 1 << 16 };

static void keep(struct map *map, uint64_t address, uint64_t class, uint64_t value)
{
	if (map->count == MOST_KEPT)
		map_free(map);
	map_put(map, address, class, value);
}

static void keep_address(struct jvm *jvm, uint64_t object, uint64_t class, uint32_t number)
{
	// Its old address is free for another object.
	uint64_t old = map_get(&jvm->objects_by_number, number, class);
	if (old != object && (uint32_t)map_get(&jvm->numbers_by_object, old, class) == number)
		map_remove(&jvm->numbers_by_object, old, class);
	keep(&jvm->objects_by_number, number, class, object);
	keep(&jvm->numbers_by_object, object, class, number);
}

static uint32_t number_of(struct jvm *jvm, uint64_t object, uint64_t class, const char *name, uint64_t monitor)
{
	// A monitor's entry has the number, and above that the count of collections that were over by then.
	uint64_t of_monitor = map_get(&jvm->numbers_by_monitor, monitor, class);
	uint32_t number = (uint32_t)map_get(&jvm->numbers_by_object, object, class);
	// Without a collection in between, a monitor at a new address has passed to another object. ZGC and
	// Shenandoah move objects long after they have counted the collection.
	if (!number && (of_monitor >> 32 != jvm_collections(jvm) || jvm->moves_concurrently))
		number = (uint32_t)of_monitor;
	if (!number) {
		struct text_key key = map_key_of_text(name, 0);
		number = (uint32_t)map_get(&jvm->last_numbers, key.key, key.subkey) + 1;
		map_put(&jvm->last_numbers, key.key, key.subkey, number);
	}
	keep_address(jvm, object, class, number);
	if (monitor)
		keep(&jvm->numbers_by_monitor, monitor, class, (uint64_t)jvm->collections_before_wait << 32 | number);
	return number;
}

uint32_t jvm_name_object(struct jvm *jvm, struct wait_cause *cause, uint64_t object, uint64_t monitor)
{
	enum { ROOM = LONGEST_OBJECT_NAME - 16 };
	uint64_t class = jvm_class_of(jvm, object);
	struct java_name name = jvm_class_name(jvm, class);
	*cause->name = 0;
	if (!*name.text)
		return 0;
	// A static synchronized method locks its class, of which there is one.
	if (strcmp(name.text, "java.lang.Class") == 0) {
		uint64_t offset = jvm_static(jvm, jvm->layout.mirror_class_offset, sizeof(int32_t));
		struct java_name described = jvm_class_name(jvm, offset ? jvm_field(jvm, object, offset, WORD) : 0);
		if (*described.text) {
			snprintf(cause->name, sizeof cause->name, "%.*s.class", ROOM, described.text);
			return 0;
		}
	}
	uint32_t number = number_of(jvm, object, class, name.text, monitor);
	snprintf(cause->name, sizeof cause->name, "%.*s#%u", ROOM, name.text, number);
	return number;
}

void jvm_object_moved(struct jvm *jvm, uint64_t object, uint32_t number)
{
	uint64_t class = jvm_class_of(jvm, object);
	if (class && number)
		keep_address(jvm, object, class, number);
}
