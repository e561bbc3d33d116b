// Learns the layout of an async method's state machine, when its MoveNext has been compiled.
#include <mono/metadata/appdomain.h>
#include <mono/metadata/attrdefs.h>
#include <mono/metadata/loader.h>
#include <mono/metadata/mono-debug.h>

#include "base/text.h"
#include "runtime-hooks/mono/log/waits/waits.h"

enum { NO_FIELD = -1, DEEPEST_STRUCT = 4 };

static const struct compiler {
	const char *builder, *state;
} compilers[] = {{"$builder", "$PC"}, {"<>t__builder", "<>1__state"}}; // mcs and Roslyn

// Only its addresses are used.
static char places[1 << MONO_PLACE_BITS];
static _Atomic size_t places_used;

static const struct compiler *compiler_of(MonoClass *class)
{
	for (size_t i = 0; i < COUNT_OF(compilers) && *mono_class_get_name(class) == '<'; i++)
		if (mono_class_get_field_from_name(class, compilers[i].builder) &&
		    mono_class_get_field_from_name(class, compilers[i].state))
			return &compilers[i];
	return NULL;
}

bool machine_is_move_next(MonoMethod *method)
{
	return strcmp(mono_method_get_name(method), "MoveNext") == 0 && compiler_of(mono_method_get_class(method));
}

static MonoClass *class_of_field(MonoClassField *field)
{
	return mono_class_from_mono_type(mono_field_get_type(field));
}

// The offset of a reference with one of these names within a struct field, from the start of the object that
// has that field. Only the structs of Mono's own library are looked into.
// NOLINTNEXTLINE(misc-no-recursion): `depth` bounds it
static int32_t find_reference(MonoClassField *outer, const char *names, int depth)
{
	MonoClass *class = class_of_field(outer);
	if (!depth || !mono_type_is_struct(mono_field_get_type(outer)) ||
	    mono_class_get_image(class) != mono_get_corlib())
		return NO_FIELD;
	void *iterator = NULL;
	for (MonoClassField *field; (field = mono_class_get_fields(class, &iterator));) {
		if (mono_field_get_flags(field) & MONO_FIELD_ATTR_STATIC)
			continue;
		bool is_it = mono_type_is_reference(mono_field_get_type(field)) &&
		             text_is_in_list(mono_field_get_name(field), names, ',');
		int32_t offset =
		    is_it ? (int32_t)mono_field_get_offset(field) : find_reference(field, names, depth - 1);
		if (offset != NO_FIELD)
			return (int32_t)mono_field_get_offset(outer) + offset - (int32_t)sizeof(MonoObject);
	}
	return NO_FIELD;
}

static int32_t offset_from_this(const struct machine *machine, MonoClassField *outer, const char *names)
{
	int32_t offset = outer ? find_reference(outer, names, DEEPEST_STRUCT) : NO_FIELD;
	return offset == NO_FIELD ? NO_FIELD : offset - machine->header_size;
}

// "<Get>d__1" inside App.Cache gives "App.Cache:Get (async)". A lambda's is inside a further made-up class.
static char *name_of_method(MonoClass *class)
{
	const char *method = mono_class_get_name(class);
	method += strspn(method, "<");
	char *path = must_format(":%.*s (async)", (int)strcspn(method, ">"), method);
	for (MonoClass *outer; (outer = mono_class_get_nesting_type(class)); class = outer) {
		const char *name = mono_class_get_name(outer), *space = mono_class_get_namespace(outer);
		if (*name == '<')
			continue;
		char *longer = must_format("%s%s%s%s%s", space, *space ? "." : "", name, *path == ':' ? "" : "/", path);
		free(path);
		path = longer;
	}
	return path;
}

static void report_places(const struct machine *machine, const found_awaits_t *awaits)
{
	ARRAY(struct sonde_line) lines = {0};
	MonoDebugMethodInfo *source = mono_debug_enabled() ? mono_debug_lookup_method(machine->move_next) : NULL;
	for (uint32_t i = 0; source && i < awaits->count; i++) {
		MonoDebugSourceLocation *at =
		    mono_debug_method_lookup_location(source, (int)awaits->items[i].il_offset);
		const char *file = at && at->source_file ? at->source_file : "";
		array_push(&lines, {i + 1, at && *file ? at->row : 0, must_strdup(file)});
		if (at)
			mono_debug_free_source_location(at);
	}
	char *name = name_of_method(mono_method_get_class(machine->move_next));
	NOTIFY(SONDE_CODE_LOADED, .code = &(struct sonde_code){
	                              sizeof(struct sonde_code), places + machine->first_place, awaits->count + 1,
	                              name, .lines = lines.items, .line_count = lines.count});
	free(name);
	array_each (line, &lines)
		free((char *)line->file);
	array_free(&lines);
}

static bool add_awaits(struct machine *machine, const struct compiler *compiler)
{
	found_awaits_t found = awaits_search(machine->move_next, compiler->state);
	size_t first = atomic_fetch_add(&places_used, found.count + 1);
	bool has_room = first + found.count < sizeof places;
	if (has_room) {
		shared_state.summary.places = (uintptr_t)places;
		machine->first_place = (uint32_t)first;
		array_each (await, &found)
			array_push(&machine->awaits,
			           {await->state, offset_from_this(machine, await->awaiter, "m_task,_obj"),
			            await->awaiter ? mono_class_get_name(class_of_field(await->awaiter)) : NULL});
		report_places(machine, &found);
	}
	array_free(&found);
	return has_room;
}

struct machine *machine_describe(MonoMethod *move_next, MonoJitInfo *info)
{
	MonoClass *class = mono_method_get_class(move_next);
	const struct compiler *compiler = compiler_of(class);
	const uint8_t *code = mono_jit_info_get_code_start(info);
	struct machine machine = {.move_next = move_next,
	                          .domain = mono_domain_get(),
	                          .frame = {code, code + mono_jit_info_get_code_size(info)},
	                          .header_size = mono_class_is_valuetype(class) ? sizeof(MonoObject) : 0};
	MonoClassField *builder = mono_class_get_field_from_name(class, compiler->builder);
	const char *kind = mono_class_get_name(class_of_field(builder));
	machine.state_offset =
	    (int32_t)mono_field_get_offset(mono_class_get_field_from_name(class, compiler->state)) -
	    machine.header_size;
	machine.box_offset = offset_from_this(&machine, builder, "m_stateMachine");
	machine.task_offset =
	    text_starts_with(kind, "AsyncVoid") ? NO_FIELD : offset_from_this(&machine, builder, "m_task");
	// An iterator's task does not end with one of its calls.
	if (text_starts_with(kind, "AsyncIterator") || machine.box_offset == NO_FIELD ||
	    !frame_read_layout(&machine.frame) || !add_awaits(&machine, compiler))
		return NULL;
	return must_memdup(&machine, sizeof machine);
}
