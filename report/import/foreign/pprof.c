// perftools.profiles.Profile. Its tables may come in any order, so they are indexed before the samples are
// read.
#include <inttypes.h>

#include "base/text.h"
#include "report/import/foreign/binaries.h"
#include "report/import/foreign/definitions.h"
#include "report/import/foreign/foreign.h"
#include "report/import/foreign/protobuf.h"
#include "report/import/foreign/symbolize.h"
#include "unwind/symbols/demangle.h"

#define LARGEST_FILE (1024 * MIB)
enum { MOST_TYPES = 64, MOST_ENTRIES = 10000000, NO_TYPE = MOST_TYPES };

// The numbers of the fields.
enum {
	SAMPLE_TYPE = 1,
	SAMPLE,
	MAPPING,
	LOCATION,
	FUNCTION,
	STRING,
	START_DATE = 9,
	DURATION,
	PERIOD_TYPE,
	PERIOD,
	COMMENT,
	DEFAULT_TYPE,
	PROFILE_FIELDS = 16
};
enum { ID = 1 };
enum { TYPE_NAME = 1, TYPE_UNIT };
enum { SAMPLE_LOCATION = 1, SAMPLE_VALUE, SAMPLE_LABEL };
enum { LABEL_KEY = 1, LABEL_TEXT, LABEL_NUMBER };
enum { MAPPING_START = 2, MAPPING_OFFSET = 4, MAPPING_FILE, MAPPING_BUILD_ID };
enum { LOCATION_MAPPING = 2, LOCATION_ADDRESS, LOCATION_LINE };
enum { LINE_FUNCTION = 1, LINE_NUMBER };
enum { FUNCTION_NAME = 2, FUNCTION_SYSTEM_NAME, FUNCTION_FILE, FUNCTION_START_LINE };

// A mapping, a location or a function.
struct entry {
	struct cursor bytes;
	uint32_t defined;    // the builder's module or frame, once it has been used
	struct code *binary; // of a mapping, if it was found
};

struct reader {
	struct builder *builder;
	struct error *error;
	bool is_damaged;
	ARRAY(const char *) strings;
	ARRAY(struct integers) types;
	ARRAY(struct entry) entries;
	struct map by_id; // positions in `entries`, by id and table
	struct field header[PROFILE_FIELDS];
	struct cursor first_mapping;
	size_t weight_type, samples_type, objects_type;
	uint64_t unit; // ns or bytes in one of the file's
	ARRAY(uint32_t) stack;
	ARRAY(struct raw_place) places;
};

bool looks_like_pprof(struct cursor start)
{
	// Text can pass for fields, but not for the small tags and numbers within them.
	size_t small_bytes = 0, fields = 0;
	for (size_t i = 0; i < start.left; i++)
		small_bytes += start.at[i] < '\t';
	for (struct field field; fields < 3 && next_field(&start, &field); fields++) {
		bool is_message = field.number <= STRING || field.number == PERIOD_TYPE;
		if (field.number >= PROFILE_FIELDS ||
		    (field.number != COMMENT && field.type != (is_message ? WIRE_BYTES : WIRE_VARINT)))
			return false;
	}
	return small_bytes >= 2 && fields >= 2;
}

static const char *string(struct reader *reader, uint64_t index)
{
	reader->is_damaged |= index >= reader->strings.count;
	return index < reader->strings.count ? reader->strings.items[index] : "";
}

static struct integers read_integers(struct reader *reader, struct cursor message)
{
	struct integers integers = integers_of(message);
	reader->is_damaged |= integers.is_damaged;
	return integers;
}

static struct entry *find(struct reader *reader, uint64_t table, uint64_t id)
{
	uint64_t position = map_get(&reader->by_id, id, table);
	reader->is_damaged |= !position;
	return position ? &reader->entries.items[position - 1] : NULL;
}

static bool index_tables(struct reader *reader, struct cursor file)
{
	for (struct field field; next_field(&file, &field);) {
		if (field.number == STRING) {
			char *text = must_strndup((const char *)field.bytes.at, min_u64(field.bytes.left, LONGEST_NAME));
			array_push(&reader->strings, profile_text(reader->builder->profile, text));
			free(text);
		} else if (field.number == SAMPLE_TYPE) {
			array_push(&reader->types, read_integers(reader, field.bytes));
		} else if (field.number >= MAPPING && field.number <= FUNCTION) {
			// Mappings and functions are read again at each use, and have only a few numbers.
			reader->is_damaged |= field.number != LOCATION && field.bytes.left > KIB;
			array_push(&reader->entries, {field.bytes});
			map_put(&reader->by_id, read_integers(reader, field.bytes).of[ID], field.number,
			        reader->entries.count);
			if (field.number == MAPPING && !reader->first_mapping.at)
				reader->first_mapping = field.bytes;
		} else if (field.number < PROFILE_FIELDS) {
			reader->header[field.number] = field;
		}
		if (reader->types.count > MOST_TYPES || reader->entries.count + reader->strings.count > MOST_ENTRIES)
			return fail(reader->error, "it has over 64 sample types, or over 10 million strings, functions and "
			                           "locations; write a smaller profile");
	}
	reader->is_damaged |= file.overrun || !reader->types.count || !reader->strings.count;
	return true;
}

static const char *type_name(struct reader *reader, size_t type)
{
	return string(reader, reader->types.items[type].of[TYPE_NAME]);
}

static size_t type_named(struct reader *reader, const char *names)
{
	for (size_t type = 0; type < reader->types.count; type++)
		if (text_is_in_list(type_name(reader, type), names, ','))
			return type;
	return NO_TYPE;
}

static const char *list_types(struct reader *reader)
{
	const char *list = "";
	for (size_t type = 0; type < reader->types.count; type++)
		list = profile_format(reader->builder->profile, "%s%s%.40s", list, type ? ", " : "",
		                      type_name(reader, type));
	return list;
}

// What each of sonde's weights is called in pprof files, and the type that counts its objects.
static const struct {
	const char *names, *objects;
} heap_types[WEIGHT_COUNT] = {[WEIGHT_BYTES] = {"alloc_space,alloc", "alloc_objects,objects"},
                              [WEIGHT_OBJECTS] = {"alloc_objects,objects"},
                              [WEIGHT_LIVE] = {"inuse_space,live", "inuse_objects,objects"}};

static bool choose_type(struct reader *reader)
{
	const struct reading *reading = &reader->builder->reading;
	const char *of_heap = heap_types[reading->runtime.weight].names;
	size_t type = type_named(reader, of_heap          ? of_heap
	                                 : reading->event ? reading->event
	                                                  : string(reader, reader->header[DEFAULT_TYPE].value));
	if (type == NO_TYPE && reading->event)
		return fail(reader->error, "it has no sample type '%s'; give --event one of %s", reading->event,
		            list_types(reader));
	reader->weight_type = type == NO_TYPE ? reader->types.count - 1 : type;
	reader->samples_type = type_named(reader, "samples,sample");
	return true;
}

// 0 if the unit is none of time.
static uint64_t ns_in(const char *unit)
{
	static const char *const names[] = {"nanoseconds,nanosecond,ns", "microseconds,microsecond,us",
	                                    "milliseconds,millisecond,ms", "seconds,second,s"};
	uint64_t ns = 1;
	for (size_t i = 0; i < COUNT_OF(names); i++, ns *= 1000)
		if (text_is_in_list(unit, names[i], ','))
			return ns;
	return 0;
}

static uint64_t times(uint64_t value, uint64_t factor)
{
	return value > LARGEST_WEIGHT / factor ? LARGEST_WEIGHT : value * factor;
}

static void take_units(struct reader *reader)
{
	struct builder *builder = reader->builder;
	struct profile *profile = builder->profile;
	const char *name = type_name(reader, reader->weight_type),
	           *unit = string(reader, reader->types.items[reader->weight_type].of[TYPE_UNIT]);
	uint64_t ns = ns_in(unit), period = 1;
	struct integers period_type = read_integers(reader, reader->header[PERIOD_TYPE].bytes);
	uint64_t period_ns = ns_in(string(reader, period_type.of[TYPE_UNIT]));
	if (ns)
		period =
		    period_ns && reader->header[PERIOD].value ? times(reader->header[PERIOD].value, period_ns) : ns;
	reader->unit = max_u64(ns, 1);
	reader->objects_type = NO_TYPE;
	profile->engine = profile_format(profile, "pprof, sample type %.40s (%.40s)", name, unit);
	if (reader->types.count > 1 + (reader->samples_type != NO_TYPE) && !builder->reading.event)
		profile_add_note(profile, profile_format(profile, "--event chooses among %s", list_types(reader)));
	bool is_cpu = ns && strcmp(name, "cpu") == 0;
	builder_set_sampling(builder, is_cpu ? MODE_CPU : MODE_EVENT, period);
	if (is_cpu)
		return;
	profile->event_is_time = ns != 0;
	for (enum weight weight = 0; weight < WEIGHT_COUNT; weight++)
		if (heap_types[weight].names && text_is_in_list(name, heap_types[weight].names, ',') &&
		    strcmp(unit, weight_is_bytes(weight) ? "bytes" : "count") == 0)
			profile->weight = weight;
	builder_add_event(builder, profile->weight ? weight_names[profile->weight] : name);
	if (heap_types[profile->weight].objects)
		reader->objects_type = type_named(reader, heap_types[profile->weight].objects);
	if (reader->objects_type != NO_TYPE)
		builder_add_event(builder, weight_names[WEIGHT_OBJECTS]);
}

// Makes the address the file's own, or failing that an offset in it.
static const struct entry *use_mapping(struct reader *reader, uint64_t id, uint64_t *address)
{
	static const struct entry none;
	struct entry *entry = id ? find(reader, MAPPING, id) : NULL;
	if (!entry)
		return &none;
	struct integers mapping = integers_of(entry->bytes);
	const char *path = string(reader, mapping.of[MAPPING_FILE]),
	           *build_id = string(reader, mapping.of[MAPPING_BUILD_ID]);
	if (!entry->defined && (entry->defined = define_module(reader->builder, path, build_id)) && *build_id)
		entry->binary = binary_with_build_id(path, build_id);
	uint64_t start = mapping.of[MAPPING_OFFSET];
	if (entry->binary) {
		image_address_of_offset(entry->binary->image, start, &start);
		describe_module(reader->builder, entry->defined, entry->binary->image);
	}
	if (*address)
		*address += start - mapping.of[MAPPING_START];
	return entry;
}

static void add_place(struct reader *reader, uint32_t module, struct integers line)
{
	struct builder *builder = reader->builder;
	const struct entry *entry = line.of[LINE_FUNCTION] ? find(reader, FUNCTION, line.of[LINE_FUNCTION]) : NULL;
	struct integers function = entry ? integers_of(entry->bytes) : (struct integers){0};
	const char *name = string(reader, function.of[FUNCTION_NAME]),
	           *path = builder->profile->modules.items[module].path;
	name = *name ? name : string(reader, function.of[FUNCTION_SYSTEM_NAME]);
	if (!*name)
		return;
	char *plain = text_starts_with(name, "_Z") || text_starts_with(name, "_R") ? demangle(name) : NULL;
	enum function_kind kind = !path                               ? FUNCTION_NATIVE
	                          : text_starts_with(path, "[kernel") ? FUNCTION_KERNEL
	                          : strcmp(path, "[jit]") == 0        ? FUNCTION_MANAGED
	                                                              : FUNCTION_NATIVE;
	array_push(&reader->places, {define_function(builder, plain ? plain : name, module, kind),
	                             {define_module(builder, string(reader, function.of[FUNCTION_FILE]), ""),
	                              (uint32_t)line.of[LINE_NUMBER]}});
	const struct raw_place *place = &reader->places.items[reader->places.count - 1];
	define_function_start(builder, place->function, place->line.file,
	                      (uint32_t)function.of[FUNCTION_START_LINE]);
	free(plain);
}

static uint32_t define_location(struct reader *reader, struct cursor bytes)
{
	struct builder *builder = reader->builder;
	struct integers location = integers_of(bytes);
	uint64_t address = location.of[LOCATION_ADDRESS];
	const struct entry *mapping = use_mapping(reader, location.of[LOCATION_MAPPING], &address);
	reader->places.count = 0;
	for (struct field field; reader->places.count < DEEPEST_INLINING && next_field(&bytes, &field);)
		if (field.number == LOCATION_LINE)
			add_place(reader, mapping->defined, read_integers(reader, field.bytes));
	reverse_items(reader->places.items, reader->places.count);
	if (reader->places.count) {
		uint32_t frame =
		    define_frame(builder, mapping->defined, address, reader->places.items, reader->places.count);
		if (mapping->binary && address)
			add_code_of_frame(builder, frame, mapping->binary);
		return frame;
	}
	if (mapping->binary)
		return define_frame_in_code(builder, mapping->defined, mapping->binary, address);
	const char *path = builder->profile->modules.items[mapping->defined].path;
	const char *name = profile_format(builder->profile, "%.255s%s0x%" PRIx64, path ? text_file_name(path) : "",
	                                  path ? "+" : "", address);
	return define_frame(builder, mapping->defined, address,
	                    &(struct raw_place){define_function(builder, name, mapping->defined, FUNCTION_NATIVE)},
	                    1);
}

struct labels {
	const char *thread, *process, *state, *wait;
	uint64_t tid, pid;
};

static void take_label(struct reader *reader, struct integers label, struct labels *labels)
{
	const char *key = string(reader, label.of[LABEL_KEY]), *text = string(reader, label.of[LABEL_TEXT]);
	uint64_t number = *text ? strtoull(text, NULL, 10) : label.of[LABEL_NUMBER];
	if (text_is_in_list(key, "thread,thread name,thread_name,thread.name", ',') && *text)
		labels->thread = text;
	else if (text_is_in_list(key, "thread,tid,thread id,thread_id,thread.id", ','))
		labels->tid = number;
	else if (text_is_in_list(key, "process,comm", ','))
		labels->process = text;
	else if (strcmp(key, "pid") == 0)
		labels->pid = number;
	else if (strcmp(key, "state") == 0)
		labels->state = text;
	else if (strcmp(key, "wait") == 0)
		labels->wait = text;
}

static uint32_t thread_of(struct reader *reader, struct labels labels)
{
	if (!labels.thread)
		return define_thread(reader->builder, labels.process, (uint32_t)labels.pid,
		                     labels.tid ? "" : "all threads", labels.tid);
	// sonde writes NAME (PID/TID).
	char *name = must_strdup(labels.thread), *ids = strrchr(name, '('), *end;
	uint64_t pid = ids && ids > name ? strtoull(ids + 1, &end, 10) : 0;
	uint64_t tid = pid && *end == '/' ? strtoull(end + 1, &end, 10) : 0;
	if (tid && strcmp(end, ")") == 0) {
		ids[-1] = 0;
		labels.pid = pid;
		labels.tid = tid;
	}
	uint32_t thread = define_thread(reader->builder, labels.process, (uint32_t)labels.pid, name, labels.tid);
	free(name);
	return thread;
}

// The format has no states, but sonde's wall-clock profiles have labels for them.
static void take_state(struct builder *builder, struct labels labels, struct row *row)
{
	if (!builder->profile->event_is_time || !text_is_in_list(labels.state, "runnable,blocked", ','))
		return;
	row->state = strcmp(labels.state, state_names[STATE_BLOCKED]) == 0 ? STATE_BLOCKED : STATE_RUNNABLE;
	if (row->state == STATE_BLOCKED && text_starts_with(labels.wait, MARKER_BLOCKED_PREFIX)) {
		builder_define_wait(builder, (uintptr_t)labels.wait, parse_wait(labels.wait));
		row->wait = builder_wait(builder, (uintptr_t)labels.wait);
	}
}

static bool add_sample(struct reader *reader, struct cursor bytes, struct labels *labels)
{
	struct builder *builder = reader->builder;
	uint64_t values[MOST_TYPES + 1] = {0};
	size_t value_count = 0;
	reader->stack.count = 0;
	for (struct field field; next_field(&bytes, &field); reader->is_damaged |= field.bytes.overrun) {
		while (field.number == SAMPLE_LOCATION && field.bytes.left && !reader->is_damaged) {
			struct entry *location = find(reader, LOCATION, cursor_uleb(&field.bytes));
			if (location && !location->defined)
				location->defined = define_location(reader, location->bytes);
			array_push(&reader->stack, location ? location->defined : 0);
			if (reader->stack.count > DEEPEST_STACK)
				return fail(reader->error, "a stack has more than 100,000 frames; record with a lower limit");
		}
		while (field.number == SAMPLE_VALUE && field.bytes.left && value_count < MOST_TYPES)
			values[value_count++] = cursor_uleb(&field.bytes);
		if (field.number == SAMPLE_LABEL)
			take_label(reader, read_integers(reader, field.bytes), labels);
	}
	reader->is_damaged |= bytes.overrun || value_count != reader->types.count;
	if ((int64_t)values[reader->weight_type] < 0)
		return fail(reader->error,
		            "it has negative values; for a difference, give both profiles to 'sonde diff'");
	if (!reader->stack.count)
		array_push(&reader->stack, define_marker_frame(builder, MARKER_UNKNOWN));
	struct row row = {thread_of(reader, *labels), .weight = times(values[reader->weight_type], reader->unit),
	                  .records = reader->samples_type == NO_TYPE ? 1 : times(values[reader->samples_type], 1),
	                  .other_counts = {values[reader->objects_type]}};
	while (reader->stack.count)
		row.node = builder_stack_with(builder, row.node, reader->stack.items[--reader->stack.count]);
	take_state(builder, *labels, &row);
	// For bytes and other counts, sonde's own export has the weight again as its samples.
	if (builder->profile->period > 1)
		add_weight(&builder->profile->totals[TOTAL_INTERRUPTS], values[reader->samples_type]);
	builder_add(builder, &row, 0);
	return true;
}

static bool add_samples(struct reader *reader, struct cursor file)
{
	struct profile *profile = reader->builder->profile;
	const char *program = text_file_name(string(reader, integers_of(reader->first_mapping).of[MAPPING_FILE]));
	bool has_states = false;
	take_units(reader);
	for (struct field field;
	     !reader->is_damaged && !builder_is_too_large(reader->builder) && next_field(&file, &field);) {
		struct labels labels = {.process = program, .state = "", .wait = ""};
		if (field.number == SAMPLE && !add_sample(reader, field.bytes, &labels))
			return false;
		has_states |= text_is_in_list(labels.state, "running,runnable,blocked", ',');
	}
	if (has_states && profile->event_is_time) {
		builder_set_sampling(reader->builder, MODE_WALL, profile->period);
		profile->events.count = 0;
	}
	profile->command = *program ? program : NULL;
	profile->start_date = reader->header[START_DATE].value;
	profile->duration = min_u64(reader->header[DURATION].value, LARGEST_WEIGHT);
	return true;
}

bool import_pprof(struct input *input, struct builder *builder, struct error *error)
{
	struct cursor file = input_peek_all(input, LARGEST_FILE);
	if (file.overrun)
		return fail(error, "it is a pprof file of more than 1 GB; write a smaller profile");
	struct reader reader = {builder, error};
	bool works = index_tables(&reader, file) &&
	             (reader.is_damaged || (choose_type(&reader) && add_samples(&reader, file)));
	array_each (entry, &reader.entries)
		code_release(entry->binary);
	array_free(&reader.strings);
	array_free(&reader.types);
	array_free(&reader.entries);
	array_free(&reader.stack);
	array_free(&reader.places);
	map_free(&reader.by_id);
	if (reader.is_damaged || input_is_damaged(input))
		return fail(error, "it is a pprof file that is cut short or damaged; copy or write it again");
	return works;
}
