#include "report/import/foreign/definitions.h"

// Keeps a hash out of the builder's table of small ids.
static uint64_t id_of(struct text_key key)
{
	return key.key | UINT64_C(1) << 63;
}

uint32_t define_module(struct builder *builder, const char *path, const char *build_id)
{
	if (!*path)
		return 0;
	uint32_t index = builder_module(builder, id_of(map_key_of_text(path, map_key_of_text(build_id, 0).key)));
	struct module *module = &builder->profile->modules.items[index];
	if (!module->path) {
		module->path = profile_text(builder->profile, path);
		module->build_id = profile_text(builder->profile, build_id);
	}
	return index;
}

uint32_t define_function(struct builder *builder, const char *name, uint32_t module, enum function_kind kind)
{
	if (is_marker_name(name)) {
		kind = FUNCTION_MARKER;
		module = 0;
	}
	struct text_key key = map_key_of_text(name, (uint64_t)module * FUNCTION_KIND_COUNT + kind);
	uint32_t index = builder_function(builder, id_of(key), (uint32_t)key.subkey);
	if (!builder->functions.items[index].name)
		builder->functions.items[index] =
		    (struct raw_function){profile_text(builder->profile, name), module, kind};
	return index;
}

void define_function_start(struct builder *builder, uint32_t function, uint32_t file, uint32_t line)
{
	struct raw_function *raw = &builder->functions.items[function];
	if (line && !raw->start_line) {
		raw->file = file;
		raw->start_line = line;
	}
}

uint32_t define_frame(struct builder *builder, uint32_t module, uint64_t address,
                      const struct raw_place *places, size_t count)
{
	struct text_key key = map_key_of_bytes(places, count * sizeof *places, address ^ hash_bits(module, 64));
	uint32_t index = builder_frame(builder, id_of(key), (uint32_t)key.subkey);
	if (builder->frames.items[index].function)
		return index;
	builder->frames.items[index] = (struct raw_frame){
	    places->function, module, address, .first_place = (uint32_t)builder->places.count, (uint32_t)count};
	for (size_t i = 0; i < count; i++)
		array_push(&builder->places, places[i]);
	return index;
}

uint32_t define_bare_frame(struct builder *builder, const char *name, uint32_t module, enum function_kind kind)
{
	return define_frame(builder, module, 0, &(struct raw_place){define_function(builder, name, module, kind)},
	                    1);
}

uint32_t define_marker_frame(struct builder *builder, const char *name)
{
	return define_bare_frame(builder, name, 0, FUNCTION_MARKER);
}

uint32_t define_thread(struct builder *builder, const char *process, uint32_t pid, const char *name,
                       uint64_t tid)
{
	struct profile *profile = builder->profile;
	uint32_t owner = builder_process(builder, id_of(map_key_of_text(process, pid)));
	uint32_t index = builder_thread(builder, id_of(map_key_of_text(name, tid ^ hash_bits(owner, 64))));
	if (!profile->threads.items[index].process) {
		profile->processes.items[owner].pid = pid;
		profile->processes.items[owner].name = profile_text(profile, process);
		profile->threads.items[index] =
		    (struct profile_thread){owner, tid, .name = profile_text(profile, name)};
	}
	return index;
}
