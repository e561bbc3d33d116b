// Methods, classes, threads and the rest of what a runtime has loaded. A name may come after its first use.

#include "base/text.h"
#include "report/runtime/gathering.h"

enum { BYTES_PER_TEXT = 64 };

#define index_for(array, id, kind) array_intern_index(array, &runtime->gathering->indexes, id, kind, {id})

void runtime_set_text(struct runtime *runtime, char **slot, const char *text)
{
	if (*slot)
		runtime->gathering->text_size -= strlen(*slot) + BYTES_PER_TEXT;
	free(*slot);
	*slot = must_strndup(text, LONGEST_NAME);
	text_make_printable(*slot);
	runtime->gathering->text_size += strlen(*slot) + BYTES_PER_TEXT;
}

uint32_t runtime_find_method(struct runtime *runtime, uint64_t id)
{
	return index_for(&runtime->methods, id, INDEX_METHOD);
}

uint32_t runtime_class(struct runtime *runtime, uint64_t id)
{
	return index_for(&runtime->classes, id, INDEX_CLASS);
}

uint32_t runtime_thread(struct runtime *runtime, uint64_t key)
{
	return index_for(&runtime->threads, key, INDEX_THREAD);
}

uint32_t runtime_class_of_object(struct runtime *runtime, uint64_t id)
{
	if (runtime->header.version <= 14)
		return runtime_class(runtime, id);
	struct recent *recent = recent_for(runtime->gathering->recent_vtables, id);
	if (!LIKELY(recent->id == id && recent->index))
		*recent = (struct recent){id, (uint32_t)map_get(&runtime->gathering->indexes, id, INDEX_VTABLE)};
	if (LIKELY(recent->index))
		return recent->index;
	// Mono allocates objects before it has logged their vtable.
	map_put(&runtime->gathering->indexes, id, INDEX_VTABLE, runtime->classes.count);
	array_push(&runtime->classes, {.is_stand_in = true});
	return (uint32_t)runtime->classes.count - 1;
}

static void define_vtable(struct runtime *runtime, const struct runtime_event *event)
{
	uint32_t class = runtime_class(runtime, event->parent);
	uint64_t before = map_get(&runtime->gathering->indexes, event->id, INDEX_VTABLE);
	if (runtime->classes.items[before].is_stand_in)
		runtime->classes.items[before].stands_for = class;
	map_put(&runtime->gathering->indexes, event->id, INDEX_VTABLE, class);
	recent_for(runtime->gathering->recent_vtables, event->id)->index = 0;
}

static const char *name_or_address(struct runtime *runtime, char **name, const char *prefix, uint64_t id)
{
	char text[64];
	if (!*name) {
		snprintf(text, sizeof text, "%s %p", prefix, as_pointer(id));
		runtime_set_text(runtime, name, text);
	}
	return *name;
}

const char *runtime_method_name(struct runtime *runtime, uint32_t method)
{
	return name_or_address(runtime, &runtime->methods.items[method].name, "unknown method",
	                       runtime->methods.items[method].id);
}

const char *runtime_class_name(struct runtime *runtime, uint32_t class)
{
	return name_or_address(runtime, &runtime->classes.items[class].name, "unresolved class",
	                       runtime->classes.items[class].id);
}

static void define_method(struct runtime *runtime, const struct runtime_event *event)
{
	uint32_t index = runtime_method(runtime, event->method);
	struct method *method = &runtime->methods.items[index];
	runtime_set_text(runtime, &method->name, event->text);
	method->code = event->id;
	method->size = event->size;
	method->is_compiled_in_range = event->id && is_in_range(runtime, event->time);
}

static void add_named(struct runtime *runtime, named_t *list, const struct runtime_event *event)
{
	array_push(list, {event->id});
	runtime_set_text(runtime, &list->items[list->count - 1].name, event->text);
}

static void add_range(struct runtime *runtime, code_ranges_t *list, const struct runtime_event *event)
{
	if (!runtime->request.counts_addresses)
		return;
	array_push(list, {event->id, event->size});
	runtime_set_text(runtime, &list->items[list->count - 1].name, event->text);
}

void names_take(struct runtime *runtime, const struct runtime_event *event)
{
	uint32_t index;
	switch (event->type) {
	case EVENT_METHOD: define_method(runtime, event); break;
	case EVENT_VTABLE: define_vtable(runtime, event); break;
	case EVENT_IMAGE_LOADED: add_named(runtime, &runtime->images, event); break;
	case EVENT_ASSEMBLY_LOADED: add_named(runtime, &runtime->assemblies, event); break;
	case EVENT_NATIVE_SYMBOL: add_range(runtime, &runtime->symbols, event); break;
	case EVENT_NATIVE_BINARY: add_range(runtime, &runtime->binaries, event); break;
	case EVENT_CLASS:
		index = runtime_class(runtime, event->id);
		runtime_set_text(runtime, &runtime->classes.items[index].name, event->text);
		break;
	case EVENT_CONTEXT_LOADED:
		index = index_for(&runtime->contexts, event->id, INDEX_CONTEXT);
		runtime->contexts.items[index].parent = event->domain;
		break;
	case EVENT_DOMAIN_LOADED:
	case EVENT_DOMAIN_NAMED:
	case EVENT_DOMAIN_UNLOADED:
		index = index_for(&runtime->domains, event->id, INDEX_DOMAIN);
		if (event->type == EVENT_DOMAIN_NAMED)
			runtime_set_text(runtime, &runtime->domains.items[index].name, event->text);
		break;
	case EVENT_THREAD_BEGAN:
	case EVENT_THREAD_NAMED:
	case EVENT_THREAD_ENDED:
		index = runtime_thread(runtime, event->id);
		if (event->type == EVENT_THREAD_NAMED)
			runtime_set_text(runtime, &runtime->threads.items[index].name, event->text);
		break;
	default: break;
	}
}

void names_finish(struct runtime *runtime)
{
	uint32_t unresolved = runtime_class(runtime, 0);
	array_each (class, &runtime->classes) {
		if (!class->is_stand_in)
			continue;
		class->stands_for = class->stands_for ? class->stands_for : unresolved;
		runtime->classes.items[class->stands_for].objects += class->objects;
		runtime->classes.items[class->stands_for].bytes += class->bytes;
		class->objects = class->bytes = 0;
	}
	for (uint32_t i = 0; i < runtime->classes.count; i++)
		runtime_class_name(runtime, i);
	for (uint32_t i = 0; i < runtime->methods.count; i++)
		runtime_method_name(runtime, i);
}

struct compiled runtime_compiled(const struct runtime *runtime)
{
	struct compiled compiled = {0};
	array_each (method, &runtime->methods) {
		compiled.methods += method->is_compiled_in_range;
		compiled.size += method->is_compiled_in_range ? method->size : 0;
	}
	return compiled;
}
