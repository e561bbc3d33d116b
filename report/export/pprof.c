// perftools.profiles.Profile, gzipped. A stack off the CPU has labels instead of a last frame, so that flat
// time is the report's self time.
#include <ctype.h>
#include <errno.h>
#include <pprof.pb-c.h>

#include "base/containers/bytes.h"
#include "base/containers/map.h"
#include "report/analysis/quality.h"
#include "report/export/exports.h"
#include "report/text/format.h"
#include "report/waits/parties.h"
#include "writer/output/output.h"

#define MESSAGE(type, name, ...) \
	(&(Pprof__##type){PROTOBUF_C_MESSAGE_INIT(&pprof__##name##__descriptor), __VA_ARGS__})
// Messages that follow each other are read as one, so the profile is packed a few fields at a time.
#define put_fields(encoder, ...) put_part(encoder, MESSAGE(Profile, profile, __VA_ARGS__))
#define put_item(encoder, list, ...) \
	put_fields(encoder, .n_##list = 1, .list = (__typeof__(*((Pprof__Profile *)0)->list)[]){__VA_ARGS__})

struct encoder {
	const struct profile *profile;
	bool is_for_server;
	bytes_t out;
	struct map string_ids, mapping_ids, function_ids, location_ids;
	uint32_t *caller_locations; // by function; spares most frames a search of location_ids
	ARRAY(uint32_t) stack;
};

static void put_part(struct encoder *encoder, const Pprof__Profile *part)
{
	bytes_t *out = &encoder->out;
	array_reserve(out, out->count + pprof__profile__get_packed_size(part));
	out->count += pprof__profile__pack(part, out->items + out->count);
}

// Ids start at 1. The entries are not kept, since each is written as soon as it has its id.
static bool is_new(struct map *ids, uint64_t key, uint64_t subkey, uint64_t *id)
{
	*id = map_get(ids, key, subkey);
	if (*id)
		return false;
	map_put(ids, key, subkey, *id = ids->count + 1);
	return true;
}

static uint64_t string(struct encoder *encoder, const char *text)
{
	struct text_key key = map_key_of_text(text, 0);
	uint64_t id;
	if (is_new(&encoder->string_ids, key.key, key.subkey, &id))
		put_item(encoder, strings, (char *)text);
	return id - 1;
}

static uint64_t mapping(struct encoder *encoder, const char *module)
{
	uint64_t id, file = string(encoder, module);
	// The flags tell pprof not to symbolize it again.
	if (is_new(&encoder->mapping_ids, file, 0, &id))
		put_item(encoder, mappings, MESSAGE(Mapping, mapping, id, file, true, true, true, true));
	return id;
}

static uint64_t function(struct encoder *encoder, uint32_t index, uint32_t file)
{
	const char *path = encoder->profile->modules.items[file].path;
	uint64_t id;
	if (!is_new(&encoder->function_ids, index, file, &id))
		return id;
	uint64_t name = string(encoder, encoder->profile->functions.items[index].name);
	put_item(encoder, functions, MESSAGE(Function, function, id, name, string(encoder, path ? path : "")));
	return id;
}

static uint32_t location(struct encoder *encoder, uint32_t index, struct source_line source)
{
	uint64_t id;
	if (is_new(&encoder->location_ids, index, (uint64_t)source.file << 32 | source.number, &id)) {
		Pprof__Line *line = MESSAGE(Line, line, function(encoder, index, source.file), source.number);
		uint64_t module = mapping(encoder, encoder->profile->functions.items[index].module);
		put_item(encoder, locations, MESSAGE(Location, location, id, module, 1, &line));
	}
	return (uint32_t)id;
}

static void put_sample(struct encoder *encoder, const struct row *row, uint64_t periods)
{
	const struct profile *profile = encoder->profile;
	encoder->stack.count = 0;
	const struct node *nodes = profile->nodes.items;
	array_push(&encoder->stack, location(encoder, nodes[row->node].function, row->line));
	for (uint32_t node = nodes[row->node].caller; node; node = nodes[node].caller) {
		uint32_t *id = &encoder->caller_locations[nodes[node].function];
		array_push(&encoder->stack,
		           *id ? *id : (*id = location(encoder, nodes[node].function, (struct source_line){0})));
	}
	uint64_t values[LOG_MOST_EVENTS + 1] = {periods};
	size_t value_count = 1, label_count = 0;
	for (size_t i = profile->events.count; i > 1; i--)
		values[value_count++] = row->other_counts[i - 2];
	values[value_count++] = row->weight;
	if (profile_weighs_heap(profile))
		memcpy(values, row->other_counts, (value_count = HEAP_TYPE_COUNT) * sizeof *values);

	char *thread = !encoder->is_for_server ? thread_label(profile, row->thread) : NULL;
	struct wait_text wait = format_wait(&profile->waits.items[row->wait]);
	char *object = describe_object(&profile->waits.items[row->wait]);
	const struct profile_process *process =
	    &profile->processes.items[profile->threads.items[row->thread].process];
	const char *texts[][2] = {{"thread", thread},
	                          {"process", process->name},
	                          {"command", encoder->is_for_server ? process->command : NULL},
	                          {"state", profile->mode == MODE_WALL ? state_names[row->state] : NULL},
	                          {"region", row->region ? profile->regions.items[row->region].path : NULL},
	                          {"wait", row->wait ? wait.text : NULL},
	                          {"object", *object && !encoder->is_for_server ? object : NULL}};
	Pprof__Label storage[COUNT_OF(texts)], *labels[COUNT_OF(texts)];
	for (size_t i = 0; i < COUNT_OF(texts); i++) {
		if (!texts[i][1])
			continue;
		storage[i] = *MESSAGE(Label, label, string(encoder, texts[i][0]));
		storage[i].text = string(encoder, texts[i][1]);
		labels[label_count++] = &storage[i];
	}
	put_item(encoder, samples,
	         MESSAGE(Sample, sample, encoder->stack.count, encoder->stack.items, value_count, values,
	                 label_count, labels));
	free(thread);
	free(object);
}

static void put_sample_type(struct encoder *encoder, const char *name, const char *unit, bool is_of_period)
{
	char *spelling = must_strdup(name);
	for (char *at = spelling; *at && encoder->is_for_server; at++)
		if (!isalnum((unsigned char)*at))
			*at = '_';
	Pprof__ValueType *type = MESSAGE(ValueType, value_type, string(encoder, spelling));
	free(spelling);
	type->unit = string(encoder, unit);
	put_fields(encoder, .n_sample_types = 1, .sample_types = &type, .period_type = is_of_period ? type : NULL);
}

// pprof shows the last type by default.
static void put_sample_types(struct encoder *encoder)
{
	const struct profile *profile = encoder->profile;
	put_sample_type(encoder, "samples", "count", false);
	for (size_t event = max_u64(profile->events.count, 1); event--;)
		put_sample_type(encoder,
		                profile->mode == MODE_EVENT  ? profile->events.items[event]
		                : profile->mode == MODE_WALL ? "wall"
		                                             : "cpu",
		                weighs_time(profile, event)        ? "nanoseconds"
		                : weight_is_bytes(profile->weight) ? "bytes"
		                                                   : "count",
		                !event);
}

static void put_heap_types(struct encoder *encoder)
{
	enum weight weight = encoder->profile->weight;
	enum heap_type shown = weight == WEIGHT_OBJECTS ? HEAP_ALLOCATED_OBJECTS
	                       : weight == WEIGHT_BYTES ? HEAP_ALLOCATED_BYTES
	                                                : HEAP_LIVE_BYTES;
	for (enum heap_type type = 0; type < HEAP_TYPE_COUNT; type++)
		put_sample_type(encoder, heap_type_names[type],
		                type == HEAP_ALLOCATED_BYTES || type == HEAP_LIVE_BYTES ? "bytes" : "count",
		                type == HEAP_LIVE_BYTES);
	put_fields(encoder, .default_sample_type = string(encoder, heap_type_names[shown]));
}

static void put_header(struct encoder *encoder)
{
	const struct profile *profile = encoder->profile;
	string(encoder, "");
	(profile_weighs_heap(profile) ? put_heap_types : put_sample_types)(encoder);
	put_fields(encoder, .period = profile_weighs_heap(profile) ? profile->heap.interval : profile->period,
	           .start_ns = profile->start_date, .duration_ns = profile->duration);
	quality_t lines = quality_of(profile);
	quality_add_regions(&lines, profile);
	array_each (line, &lines) {
		char *comment = must_format("%s: %s", line->label, line->text);
		put_item(encoder, comments, string(encoder, comment));
		free(comment);
	}
	quality_free(&lines);
	// pprof takes mapping 1 for the program.
	mapping(encoder, profile->processes.items[profile->processes.count > 1].name);
}

// With an output, the bytes go there as they are made, and only the rest is returned.
static bytes_t encode(const struct profile *profile, bool is_for_server, struct output *output)
{
	struct encoder encoder = {profile, is_for_server,
	                          .caller_locations = must_calloc(profile->functions.count, sizeof(uint32_t))};
	uint64_t carried = profile->period / 2;
	put_header(&encoder);
	array_each (row, &profile->rows) {
		put_sample(&encoder, row, take_periods(&carried, row->weight, profile->period));
		if (output && encoder.out.count >= MIB) {
			output_write(output, encoder.out.items, encoder.out.count);
			encoder.out.count = 0;
		}
	}
	map_free(&encoder.string_ids);
	map_free(&encoder.mapping_ids);
	map_free(&encoder.function_ids);
	map_free(&encoder.location_ids);
	free(encoder.caller_locations);
	array_free(&encoder.stack);
	return encoder.out;
}

bytes_t pprof_encode_for_server(const struct profile *profile)
{
	return encode(profile, true, NULL);
}

int export_pprof(const struct export *export)
{
	struct error error;
	struct output *output = output_to_descriptor(fileno(export->out), &error);
	if (!output)
		return EBADF;
	output_enable_gzip(output);
	bytes_t rest = encode(export->profile, false, output);
	output_write(output, rest.items, rest.count);
	array_free(&rest);
	return output_close(output);
}
