// Tells when classes may have been unloaded, after which their methods' addresses are used again.
#include "sampler/runtimes/jvm/vm/jvm.h"

// The counters that jstat shows are a list of entries, each with its name and value.
void jvm_unloading_start(struct jvm *jvm)
{
	static const char wanted[] = "java.cls.unloadedClasses";
	const struct jvm_layout *layout = &jvm->layout;
	uint64_t start = jvm_static(jvm, layout->counters_start, WORD);
	bytes_t all = jvm_bytes(jvm, start, jvm_static(jvm, layout->counters_end, WORD) - start);
	struct cursor counters = cursor_over(all.items, all.count);
	uint64_t at = jvm_field_in(counters, layout->first_counter, sizeof(int32_t));
	for (uint64_t size = 1; size && at < all.count && !jvm->unloaded_classes; at += size) {
		struct cursor entry = cursor_over(all.items + at, all.count - at), name = entry;
		size = jvm_field_in(entry, layout->counter_size, sizeof(int32_t));
		cursor_take(&name, jvm_field_in(entry, layout->counter_name, sizeof(int32_t)));
		if (name.left >= sizeof wanted && memcmp(name.at, wanted, sizeof wanted) == 0)
			jvm->unloaded_classes = start + at + jvm_field_in(entry, layout->counter_value, sizeof(int32_t));
	}
	array_free(&all);
	jvm_last_unloading(jvm, jvm->unloading_seen_at = clock_now());
}

// Without those counters, any collection may have unloaded some.
uint64_t jvm_last_unloading(struct jvm *jvm, uint64_t now)
{
	uint64_t count =
	    jvm->unloaded_classes ? jvm_static(jvm, jvm->unloaded_classes, WORD) : jvm_collections(jvm);
	if (count != jvm->unloading_count)
		jvm->unloading_seen_at = now;
	jvm->unloading_count = count;
	jvm->unloading_checked_at = now;
	return jvm->unloading_seen_at;
}
