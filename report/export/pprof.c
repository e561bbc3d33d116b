// perftools.profiles.Profile, gzipped. A stack off the CPU has labels instead of a last frame, so that flat
// time is the report's self time.
#include <errno.h>

#include "base/containers/bytes.h"
#include "base/containers/map.h"
#include "report/analysis/quality.h"
#include "report/export/exports.h"
#include "report/text/format.h"
#include "writer/output/output.h"

enum { VARINT = 0, LENGTH = 2 };
enum {
	SAMPLE_TYPE = 1,
	SAMPLE,
	MAPPING,
	LOCATION,
	FUNCTION,
	STRING,
	TIME = 9,
	DURATION,
	PERIOD_TYPE,
	PERIOD,
	COMMENT
};

struct encoder {
	const struct profile *profile;
	bool has_threads;
	bytes_t out;
	struct map string_ids, mapping_ids, function_ids, location_ids;
};

static void put_number(bytes_t *out, unsigned field, uint64_t value)
{
	bytes_uleb(out, field << 3 | VARINT);
	bytes_uleb(out, value);
}

static void put_bytes(bytes_t *out, unsigned field, const void *data, size_t size)
{
	bytes_uleb(out, field << 3 | LENGTH);
	bytes_uleb(out, size);
	bytes_append(out, data, size);
}

// Frees the message.
static void put_message(bytes_t *out, unsigned field, bytes_t *message)
{
	put_bytes(out, field, message->items, message->count);
	array_free(message);
}

// Ids start at 1.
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
		put_bytes(&encoder->out, STRING, text, strlen(text));
	return id - 1;
}

// A ValueType, or a Label with a text.
static void put_pair(struct encoder *encoder, bytes_t *out, unsigned field, const char *first,
                     const char *second)
{
	bytes_t pair = {0};
	put_number(&pair, 1, string(encoder, first));
	put_number(&pair, 2, string(encoder, second));
	put_message(out, field, &pair);
}

static uint64_t mapping(struct encoder *encoder, const char *module)
{
	enum { FILE_NAME = 5, FIRST_FLAG = 7, LAST_FLAG = 10 };
	bytes_t message = {0};
	uint64_t id, name = string(encoder, module);
	if (!is_new(&encoder->mapping_ids, name, 0, &id))
		return id;
	put_number(&message, 1, id);
	put_number(&message, FILE_NAME, name);
	// It has its functions, files, lines and inlined frames, so pprof need not look for them.
	for (unsigned flag = FIRST_FLAG; flag <= LAST_FLAG; flag++)
		put_number(&message, flag, true);
	put_message(&encoder->out, MAPPING, &message);
	return id;
}

static uint64_t function(struct encoder *encoder, uint32_t index, uint32_t file)
{
	const char *path = encoder->profile->modules.items[file].path;
	bytes_t message = {0};
	uint64_t id;
	if (!is_new(&encoder->function_ids, index, file, &id))
		return id;
	put_number(&message, 1, id);
	put_number(&message, 2, string(encoder, encoder->profile->functions.items[index].name));
	put_number(&message, 4, string(encoder, path ? path : ""));
	put_message(&encoder->out, FUNCTION, &message);
	return id;
}

static uint64_t location(struct encoder *encoder, uint32_t index, struct source_line source)
{
	bytes_t message = {0}, line = {0};
	uint64_t id;
	if (!is_new(&encoder->location_ids, index, (uint64_t)source.file << 32 | source.number, &id))
		return id;
	put_number(&line, 1, function(encoder, index, source.file));
	put_number(&line, 2, source.number);
	put_number(&message, 1, id);
	put_number(&message, 2, mapping(encoder, encoder->profile->functions.items[index].module));
	put_message(&message, 4, &line);
	put_message(&encoder->out, LOCATION, &message);
	return id;
}

static void put_sample(struct encoder *encoder, const struct row *row, uint64_t periods)
{
	enum { LOCATIONS = 1, VALUES, LABEL };
	const struct profile *profile = encoder->profile;
	const struct profile_thread *thread = &profile->threads.items[row->thread];
	bytes_t message = {0}, packed = {0};
	for (uint32_t node = row->node; node; node = profile->nodes.items[node].caller)
		bytes_uleb(&packed, location(encoder, profile->nodes.items[node].function,
		                             node == row->node ? row->line : (struct source_line){0}));
	put_message(&message, LOCATIONS, &packed);
	bytes_uleb(&packed, periods);
	for (size_t i = profile->events.count; i > 1; i--)
		bytes_uleb(&packed, row->other_counts[i - 2]);
	bytes_uleb(&packed, row->weight);
	put_message(&message, VALUES, &packed);
	char *label = thread_label(profile, row->thread);
	if (encoder->has_threads)
		put_pair(encoder, &message, LABEL, "thread", label);
	free(label);
	put_pair(encoder, &message, LABEL, "process", profile->processes.items[thread->process].name);
	if (profile->mode == MODE_WALL)
		put_pair(encoder, &message, LABEL, "state", state_names[row->state]);
	if (row->region)
		put_pair(encoder, &message, LABEL, "region", profile->regions.items[row->region].path);
	char *wait = format_wait(&profile->waits.items[row->wait]);
	if (row->wait)
		put_pair(encoder, &message, LABEL, "wait", wait);
	free(wait);
	put_message(&encoder->out, SAMPLE, &message);
}

static void put_type(struct encoder *encoder, unsigned field, size_t event)
{
	const struct profile *profile = encoder->profile;
	put_pair(encoder, &encoder->out, field,
	         profile->mode == MODE_EVENT  ? profile->events.items[event]
	         : profile->mode == MODE_WALL ? "wall"
	                                      : "cpu",
	         weighs_time(profile, event)       ? "nanoseconds"
	         : profile->weight == WEIGHT_BYTES ? "bytes"
	                                           : "count");
}

// pprof shows the last type by default.
static void put_header(struct encoder *encoder)
{
	const struct profile *profile = encoder->profile;
	string(encoder, "");
	put_pair(encoder, &encoder->out, SAMPLE_TYPE, "samples", "count");
	for (size_t i = max_u64(profile->events.count, 1); i > 0; i--)
		put_type(encoder, SAMPLE_TYPE, i - 1);
	put_type(encoder, PERIOD_TYPE, 0);
	put_number(&encoder->out, PERIOD, profile->period);
	put_number(&encoder->out, TIME, profile->start_date);
	put_number(&encoder->out, DURATION, profile->duration);
	quality_t lines = quality_of(profile);
	quality_add_regions(&lines, profile);
	array_each (line, &lines) {
		char *comment = must_format("%s: %s", line->label, line->text);
		put_number(&encoder->out, COMMENT, string(encoder, comment));
		free(comment);
	}
	quality_free(&lines);
	// The first mapping is taken for the program.
	mapping(encoder, profile->processes.items[profile->processes.count > 1].name);
}

static void write_out(struct encoder *encoder, struct output *output)
{
	output_write(output, encoder->out.items, encoder->out.count);
	encoder->out.count = 0;
}

// A message's fields may come in any order, so with an output, each part goes there as it is made.
static bytes_t encode(const struct profile *profile, bool has_threads, struct output *output)
{
	struct encoder encoder = {profile, has_threads};
	uint64_t carried = profile->period / 2;
	put_header(&encoder);
	array_each (row, &profile->rows) {
		put_sample(&encoder, row, take_periods(&carried, row->weight, profile->period));
		if (output && encoder.out.count >= MIB)
			write_out(&encoder, output);
	}
	if (output)
		write_out(&encoder, output);
	map_free(&encoder.string_ids);
	map_free(&encoder.mapping_ids);
	map_free(&encoder.function_ids);
	map_free(&encoder.location_ids);
	return encoder.out;
}

bytes_t pprof_encode(const struct profile *profile, bool has_threads)
{
	return encode(profile, has_threads, NULL);
}

int export_pprof(const struct export *export)
{
	struct error error;
	struct output *output = output_to_descriptor(fileno(export->out), &error);
	if (!output)
		return EBADF;
	output_enable_gzip(output);
	bytes_t buffer = encode(export->profile, true, output);
	array_free(&buffer);
	return output_close(output);
}
