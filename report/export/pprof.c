// perftools.profiles.Profile, gzipped. A stack off the CPU has labels instead of a last frame, so that flat
// time is the report's self time.
#include <ctype.h>
#include <errno.h>
#include <pprof.pb-c.h>

#include "base/containers/bytes.h"
#include "base/containers/map.h"
#include "base/text.h"
#include "report/analysis/quality.h"
#include "report/analysis/tables.h"
#include "report/export/exports.h"
#include "report/model/located.h"
#include "report/text/format.h"
#include "report/waits/parties.h"
#include "writer/output/output.h"

#define MESSAGE(type, name, ...) \
	(&(Pprof__##type){PROTOBUF_C_MESSAGE_INIT(&pprof__##name##__descriptor), __VA_ARGS__})
// Messages that follow each other are read as one, so the profile is packed a few fields at a time.
#define put_fields(encoder, ...) put_part(encoder, MESSAGE(Profile, profile, __VA_ARGS__))
#define put_item(encoder, list, ...) \
	put_fields(encoder, .n_##list = 1, .list = (__typeof__(*((Pprof__Profile *)0)->list)[]){__VA_ARGS__})

enum { MOST_IN_LOCATION = 64 };

struct encoder {
	const struct profile *profile;
	bool is_for_server;
	bytes_t out;
	struct map string_ids, mapping_ids, function_ids, location_ids;
	uint32_t *frame_locations; // spares most frames a search of location_ids
	uint32_t program;          // its module, or 0
	located_t calls;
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

// Each library gets a range of its own. The program keeps its file's addresses, which may be fixed.
static uint64_t bias_of(const struct encoder *encoder, uint32_t module)
{
	enum { RANGE_BITS = 36 };
	return module == encoder->program || !encoder->profile->modules.items[module].text_size
	           ? 0
	           : (uint64_t)module << RANGE_BITS;
}

// `index` is 0 where only the module's path is known.
static uint64_t mapping(struct encoder *encoder, uint32_t index, const char *path)
{
	const struct module *module = &encoder->profile->modules.items[index];
	uint64_t id, file = string(encoder, path),
	             build_id = string(encoder, module->build_id ? module->build_id : "");
	uint64_t start = bias_of(encoder, index) + module->text_start;
	// The flags tell pprof not to symbolize it again.
	if (is_new(&encoder->mapping_ids, file, index, &id))
		put_item(encoder, mappings,
		         MESSAGE(Mapping, mapping, .id = id, .start = start, .limit = start + module->text_size,
		                 .file_offset = module->text_offset, .file = file, .build_id = build_id,
		                 .has_functions = true, .has_files = true, .has_lines = true,
		                 .has_inlined_frames = true));
	return id;
}

static uint64_t function(struct encoder *encoder, uint32_t index, uint32_t file)
{
	const char *path = encoder->profile->modules.items[file].path;
	uint64_t id;
	if (!is_new(&encoder->function_ids, index, file, &id))
		return id;
	const struct function *own = &encoder->profile->functions.items[index];
	uint64_t name = string(encoder, own->name);
	put_item(encoder, functions,
	         MESSAGE(Function, function, .id = id, .name = name, .file = string(encoder, path ? path : ""),
	                 .start_line = own->start_line));
	return id;
}

// Of calls at one address, innermost first. `line` is for one without a frame.
static uint32_t location(struct encoder *encoder, const struct located_call *calls, size_t count,
                         struct source_line line)
{
	const struct profile *profile = encoder->profile;
	const struct profile_frame *frame = &profile->frames.items[calls->frame];
	struct text_key key = count > 1 ? map_key_of_bytes(calls, count * sizeof *calls, 0)
	                                : (struct text_key){(uint64_t)calls->function << 32 | calls->frame,
	                                                    (uint64_t)line.file << 32 | line.number};
	uint64_t id;
	if (!is_new(&encoder->location_ids, key.key, key.subkey, &id))
		return (uint32_t)id;
	Pprof__Line storage[MOST_IN_LOCATION], *lines[MOST_IN_LOCATION];
	for (size_t i = 0; i < count; i++) {
		struct source_line own = calls[i].frame ? profile->frames.items[calls[i].frame].line : line;
		storage[i] = *MESSAGE(Line, line, function(encoder, calls[i].function, own.file), own.number);
		lines[i] = &storage[i];
	}
	const struct module *module = &profile->modules.items[frame->module];
	// The address in generated code is only an offset.
	bool has_address = module->path && *module->path != '[';
	uint64_t in = has_address ? mapping(encoder, frame->module, module->path)
	                          : mapping(encoder, 0, profile->functions.items[calls->function].module);
	put_item(encoder, locations,
	         MESSAGE(Location, location, .id = id, .mapping = in,
	                 .address = has_address ? bias_of(encoder, frame->module) + frame->address : 0,
	                 .n_lines = count, .lines = lines));
	return (uint32_t)id;
}

static bool is_inlined_into(const struct profile *profile, uint32_t frame, uint32_t outer)
{
	while (frame > outer)
		frame = profile->frames.items[frame].inlined_into;
	return outer && frame == outer;
}

// `stack` is 0 for only the innermost line.
static void list_locations(struct encoder *encoder, const struct row *row, uint32_t stack)
{
	locate_calls(encoder->profile, row->node, stack, SIZE_MAX, &encoder->calls);
	const struct located_call *calls = encoder->calls.items;
	encoder->stack.count = 0;
	for (size_t first = 0, end = 1; first < encoder->calls.count; first = end++) {
		while (end < encoder->calls.count && end - first < MOST_IN_LOCATION &&
		       calls[end].frame != calls[end - 1].frame &&
		       is_inlined_into(encoder->profile, calls[end - 1].frame, calls[end].frame))
			end++;
		uint32_t uncached = 0, *id = end - first == 1 && calls[first].frame
		                                 ? &encoder->frame_locations[calls[first].frame]
		                                 : &uncached;
		const struct source_line no_line = {0};
		if (!*id)
			*id = location(encoder, calls + first, end - first, first || calls->frame ? no_line : row->line);
		array_push(&encoder->stack, *id);
	}
}

static void put_sample(struct encoder *encoder, const struct row *row, uint32_t stack, uint64_t periods)
{
	const struct profile *profile = encoder->profile;
	list_locations(encoder, row, stack);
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
	mapping(encoder, encoder->program,
	        encoder->program ? profile->modules.items[encoder->program].path
	                         : profile->processes.items[profile->processes.count > 1].name);
}

// That of the process with the most weight.
static uint32_t find_program(const struct profile *profile)
{
	enum { LONGEST_PROCESS_NAME = 15 };
	struct table table = table_of_threads(profile, &(struct filter){0}, true);
	uint32_t found = 0;
	for (uint32_t i = (uint32_t)profile->modules.count - 1; i && table.entries.count; i--) {
		const struct module *module = &profile->modules.items[i];
		if (module->text_size && module->path &&
		    strncmp(text_file_name(module->path), profile->processes.items[table.entries.items->index].name,
		            LONGEST_PROCESS_NAME) == 0)
			found = i;
	}
	table_free(&table);
	return found;
}

// The stack's share of its row. The last of a row's stacks gets what is left.
static struct row take_share(struct row *left, uint64_t weight, bool is_last)
{
	return row_split_off(left, is_last ? left->weight : min_u64(weight, left->weight));
}

// With an output, the bytes go there as they are made, and only the rest is returned.
static bytes_t encode(const struct profile *profile, bool is_for_server, struct output *output)
{
	struct encoder encoder = {profile, is_for_server,
	                          .frame_locations = must_calloc(profile->frames.count, sizeof(uint32_t)),
	                          .program = is_for_server ? 0 : find_program(profile)};
	uint64_t carried = profile->period / 2;
	// A server merges the profiles of many builds, so it gets no addresses.
	bool has_stacks = profile_has_stacks(profile) && !is_for_server;
	struct row *left = must_memdup(profile->rows.items, profile->rows.count * sizeof *left);
	uint32_t *stacks_left = must_calloc(profile->rows.count + 1, sizeof *stacks_left);
	array_each (part, &profile->stack_weights)
		stacks_left[part->row]++;
	put_header(&encoder);
	for (size_t i = 0; i < (has_stacks ? profile->stack_weights.count : profile->rows.count); i++) {
		const struct stack_weight *part = has_stacks ? &profile->stack_weights.items[i] : NULL;
		struct row row = part ? take_share(&left[part->row], part->weight, !--stacks_left[part->row]) : left[i];
		if (row.weight)
			put_sample(&encoder, &row, part ? part->stack : 0,
			           take_periods(&carried, row.weight, profile->period));
		if (output && encoder.out.count >= MIB) {
			output_write(output, encoder.out.items, encoder.out.count);
			encoder.out.count = 0;
		}
	}
	map_free(&encoder.string_ids);
	map_free(&encoder.mapping_ids);
	map_free(&encoder.function_ids);
	map_free(&encoder.location_ids);
	free(encoder.frame_locations);
	free(left);
	free(stacks_left);
	array_free(&encoder.calls);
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
