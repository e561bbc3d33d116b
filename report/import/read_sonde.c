// Reads the .sonde dialect. docs/log-format.md describes it.
#include <inttypes.h>
#include <zstd.h>

#include "base/system/source_stamp.h"
#include "base/text.h"
#include "report/import/input.h"
#include "report/runtime/runtime.h"
#include "writer/mlpd/format.h"
#include "writer/sonde/format.h"

enum { MOST_INLINED = 256, BATCH = 32 };

struct open_wait {
	struct row row; // its node is 0 if there is none
	uint64_t since;
	uint64_t counted; // how much of it the builder has already
};

struct sonde_reader {
	struct builder *builder;
	struct profile *profile;
	ARRAY(struct open_wait) open_waits; // by thread
	uint64_t time, frame, stack;        // what the deltas in this chunk are relative to
	ZSTD_DCtx *zstd;
	bytes_t raw;
	struct {
		size_t count;
		struct row rows[BATCH];
		uint64_t stack_ids[BATCH], times[BATCH];
		bool is_open_wait[BATCH];
	} batch; // of samples that have been decoded
	struct decoder decoder;
	uint64_t next_chunk;
	bool is_lost; // bytes were skipped since the last good header
};

static struct open_wait *open_wait_of(struct sonde_reader *reader, uint32_t thread)
{
	while (reader->open_waits.count <= thread)
		array_push(&reader->open_waits, {0});
	return &reader->open_waits.items[thread];
}

static void read_info(struct sonde_reader *reader, struct cursor *fields)
{
	struct profile *profile = reader->profile;
	uint64_t mode = cursor_uleb(fields);
	builder_set_pace(reader->builder, mode, cursor_uleb(fields));
	profile->max_frames = cursor_uleb(fields);
	cursor_uleb(fields);
	profile->start_date = cursor_uleb(fields);
	builder_set_text(reader->builder, &profile->command, cursor_string(fields));
	builder_set_text(reader->builder, &profile->engine, cursor_string(fields));
	// The record comes more than once.
	bool has_events = profile->events.count;
	for (uint64_t left = fields->left ? cursor_uleb(fields) : 0; left && fields->left; left--) {
		const char *name = cursor_string(fields);
		if (!has_events)
			builder_add_event(reader->builder, name);
	}
	if (!fields->left || !profile->runtime)
		return;
	struct log_header *header = &profile->runtime->header;
	builder_set_text(reader->builder, &header->options, cursor_string(fields));
	header->pid = cursor_uleb(fields);
	header->port = cursor_uleb(fields);
	header->clock_cost = cursor_uleb(fields);
	builder_set_text(reader->builder, &header->architecture, cursor_string(fields));
	header->date = profile->start_date;
}

static void read_process(struct sonde_reader *reader, struct cursor *fields)
{
	uint32_t index = builder_process(reader->builder, cursor_uleb(fields));
	struct profile_process *process = &reader->profile->processes.items[index];
	process->pid = (uint32_t)cursor_uleb(fields);
	builder_set_text(reader->builder, &process->name, cursor_string(fields));
	builder_set_text(reader->builder, &process->not_sampled, cursor_string(fields));
	process->run = fields->left ? (uint32_t)cursor_uleb(fields) : 0;
}

static void read_region(struct builder *builder, struct cursor *fields)
{
	uint64_t id = cursor_uleb(fields), outer_id = cursor_uleb(fields);
	if (outer_id >= id) {
		cursor_fail(fields);
		return;
	}
	uint32_t outer = builder_region(builder, outer_id), index = builder_region(builder, id);
	struct raw_region *region = &builder->regions.items[index];
	region->outer = outer;
	builder_set_text(builder, &region->name, cursor_string(fields));
	region->count = cursor_uleb(fields);
	region->elapsed = cursor_uleb(fields);
}

static void read_thread(struct sonde_reader *reader, struct cursor *fields)
{
	uint64_t id = cursor_uleb(fields);
	uint32_t index = builder_thread(reader->builder, id);
	struct profile_thread *thread = &reader->profile->threads.items[index];
	thread->process = builder_process(reader->builder, cursor_uleb(fields));
	thread->tid = cursor_uleb(fields);
	cursor_uleb(fields);
	builder_set_text(reader->builder, &thread->name, cursor_string(fields));
	thread->key = fields->left ? cursor_uleb(fields) : thread->tid;
	if (reader->profile->runtime)
		runtime_take(reader->profile->runtime,
		             &(struct runtime_event){EVENT_THREAD_NAMED, .id = thread->key, .text = thread->name});
}

static void take_runtime_event(void *runtime, const struct runtime_event *event)
{
	runtime_take(runtime, event);
}

static void read_runtime_events(struct sonde_reader *reader, struct cursor *fields)
{
	struct runtime *runtime = reader->profile->runtime;
	if (!runtime)
		return;
	uint64_t id = cursor_uleb(fields);
	uint32_t thread = id ? builder_thread(reader->builder, id) : 0;
	// A thread whose record was lost goes by its id.
	uint64_t key = reader->profile->threads.items[thread].key;
	runtime_switch_thread(runtime, key ? key : id, id);
	event_bases_reset(&reader->decoder.bases, cursor_uleb(fields));
	if (!decoder_run(&reader->decoder, cursor_take(fields, cursor_uleb(fields))))
		cursor_fail(fields);
}

static void read_module(struct sonde_reader *reader, struct cursor *fields)
{
	uint32_t index = builder_module(reader->builder, cursor_uleb(fields));
	if (!index)
		return;
	builder_set_text(reader->builder, &reader->profile->modules.items[index], cursor_string(fields));
	const char *id = fields->left ? cursor_string(fields) : "";
	struct text_key key = map_key_of_text(reader->profile->modules.items[index], 0);
	uint64_t stamp =
	    text_starts_with(id, SOURCE_STAMP_PREFIX) ? strtoull(id + strlen(SOURCE_STAMP_PREFIX), NULL, 16) : 0;
	if (stamp)
		map_put(&reader->profile->source_stamps, key.key, key.subkey, stamp);
}

static uint32_t function_or_none(struct builder *builder, uint64_t id)
{
	return id ? builder_function(builder, id, 0) : 0;
}

static void read_function(struct builder *builder, struct cursor *fields)
{
	uint32_t index = builder_function(builder, cursor_uleb(fields), 0);
	struct raw_function *function = &builder->functions.items[index];
	function->module = builder_module(builder, cursor_uleb(fields));
	uint64_t kind = cursor_uleb(fields);
	function->kind = kind < FUNCTION_KIND_COUNT ? (enum function_kind)kind : FUNCTION_NATIVE;
	builder_set_text(builder, &function->name, cursor_string(fields));
}

static void read_frame(struct sonde_reader *reader, struct cursor *fields)
{
	struct builder *builder = reader->builder;
	uint32_t index = builder_frame(builder, reader->frame += cursor_sleb(fields), 0);
	struct raw_frame *frame = &builder->frames.items[index];
	frame->module = builder_module(builder, cursor_uleb(fields));
	frame->address = cursor_uleb(fields);
	frame->function = function_or_none(builder, cursor_uleb(fields));
	frame->first_place = (uint32_t)builder->places.count;
	for (frame->place_count = 0; fields->left && frame->place_count <= MOST_INLINED; frame->place_count++) {
		struct raw_place place = {frame->place_count ? builder_function(builder, cursor_uleb(fields), 0)
		                                             : frame->function};
		place.line.file = builder_module(builder, cursor_uleb(fields));
		place.line.number = (uint32_t)cursor_uleb(fields);
		array_push(&builder->places, place);
	}
}

static void read_stack(struct sonde_reader *reader, struct cursor *fields)
{
	struct builder *builder = reader->builder;
	uint64_t id = reader->stack += cursor_sleb(fields), back = cursor_uleb(fields);
	// A caller has a lower id, which rules out cycles.
	if (!id || back >= id) {
		cursor_fail(fields);
		return;
	}
	struct raw_stack stack = {back ? builder_stack(builder, id - back) : 0,
	                          builder_frame(builder, cursor_uleb(fields), 0), 0};
	uint32_t index = builder_stack(builder, id);
	builder->stacks.items[index] = stack;
}

static void take_event(struct sonde_reader *reader, struct row *row, uint64_t time, bool is_open_wait)
{
	struct open_wait *open = open_wait_of(reader, row->thread);
	if (is_open_wait) {
		*open = (struct open_wait){*row, time, 0};
		return;
	}
	if (row->state == STATE_BLOCKED && open->row.node)
		row->weight = excess(row->weight, open->counted);
	// The second test is for when the end of the wait was in a damaged chunk.
	if (row->state == STATE_BLOCKED || (row->state == STATE_RUNNING && time > open->since))
		open->row.node = 0;
	builder_add(reader->builder, row, time);
}

static void take_batch(struct sonde_reader *reader)
{
	builder_prepare(reader->builder, reader->batch.rows, reader->batch.stack_ids, reader->batch.count);
	for (size_t i = 0; i < reader->batch.count; i++)
		take_event(reader, &reader->batch.rows[i], reader->batch.times[i], reader->batch.is_open_wait[i]);
	reader->batch.count = 0;
}

static void read_event(struct sonde_reader *reader, struct cursor *fields, bool is_open_wait)
{
	size_t at = reader->batch.count;
	struct row *row = &reader->batch.rows[at];
	row->thread = builder_thread(reader->builder, cursor_uleb(fields));
	reader->batch.times[at] = (reader->time += cursor_sleb(fields)) * MICROSECOND;
	reader->batch.stack_ids[at] = cursor_uleb(fields);
	reader->batch.is_open_wait[at] = is_open_wait;
	row->records = 1;
	row->longest = row->weight = cursor_uleb(fields);
	uint64_t state = cursor_uleb(fields);
	row->wait = function_or_none(reader->builder, cursor_uleb(fields));
	for (size_t i = 1; i < reader->profile->events.count; i++)
		row->other_counts[i - 1] = fields->left ? cursor_uleb(fields) : 0;
	row->region = fields->left ? builder_region(reader->builder, cursor_uleb(fields)) : 0;
	if (fields->overrun || state >= STATE_COUNT)
		return;
	row->state = (enum thread_state)state;
	if (++reader->batch.count == BATCH)
		take_batch(reader);
}

static void read_totals(struct profile *profile, struct cursor *fields)
{
	profile->duration = cursor_uleb(fields) * MICROSECOND;
	for (int i = 0; i < TOTAL_COUNT && fields->left; i++)
		profile->totals[i] = cursor_uleb(fields);
}

static void read_record(struct sonde_reader *reader, uint64_t type, struct cursor *fields)
{
	// The stacks of runtime events take the place of the samples'.
	if (reader->builder->reading.runtime.weight && type >= RECORD_MODULE && type <= RECORD_OPEN_WAIT)
		return;
	switch (type) {
	case RECORD_EVENTS: read_runtime_events(reader, fields); break;
	case RECORD_INFO: read_info(reader, fields); break;
	case RECORD_PROCESS: read_process(reader, fields); break;
	case RECORD_REGION: read_region(reader->builder, fields); break;
	case RECORD_THREAD: read_thread(reader, fields); break;
	case RECORD_THREAD_END:
		take_batch(reader);
		open_wait_of(reader, builder_thread(reader->builder, cursor_uleb(fields)))->row.node = 0;
		break;
	case RECORD_NOTE: builder_add_note(reader->builder, cursor_string(fields)); break;
	case RECORD_MODULE: read_module(reader, fields); break;
	case RECORD_FUNCTION: read_function(reader->builder, fields); break;
	case RECORD_FRAME: read_frame(reader, fields); break;
	case RECORD_STACK: read_stack(reader, fields); break;
	case RECORD_SAMPLE: read_event(reader, fields, false); break;
	case RECORD_OPEN_WAIT: read_event(reader, fields, true); break;
	case RECORD_TOTALS: read_totals(reader->profile, fields); break;
	case RECORD_END: reader->profile->is_finished = true; break;
	default: break; // from a later release
	}
}

static bool read_payload(struct sonde_reader *reader, struct cursor payload, size_t raw_size)
{
	array_reserve(&reader->raw, raw_size);
	if (ZSTD_decompressDCtx(reader->zstd, reader->raw.items, raw_size, payload.at, payload.left) != raw_size)
		return false;
	reader->time = reader->frame = reader->stack = 0;
	for (struct cursor records = cursor_over(reader->raw.items, raw_size); records.left;) {
		uint64_t type = cursor_uleb(&records);
		struct cursor fields = cursor_take(&records, cursor_uleb(&records));
		if (records.overrun)
			return false;
		read_record(reader, type, &fields);
		if (fields.overrun)
			return false;
	}
	return true;
}

struct chunk_header {
	uint64_t number, size, raw_size, checksum;
};

static bool parse_header(struct cursor bytes, struct chunk_header *header)
{
	const uint8_t *start = bytes.at;
	if (memcmp(cursor_take(&bytes, SONDE_CHUNK_MAGIC_SIZE).at, SONDE_CHUNK_MAGIC, SONDE_CHUNK_MAGIC_SIZE) != 0)
		return false;
	header->number = cursor_fixed(&bytes, 4);
	header->size = cursor_fixed(&bytes, 4);
	header->raw_size = cursor_fixed(&bytes, 4);
	header->checksum = cursor_fixed(&bytes, 4);
	return cursor_fixed(&bytes, 4) == sonde_checksum(start, SONDE_CHUNK_CHECKED_HEADER_SIZE) &&
	       header->size <= SONDE_LARGEST_CHUNK && header->raw_size <= SONDE_LARGEST_CHUNK;
}

static void read_chunks(struct sonde_reader *reader, struct input *input)
{
	struct profile *profile = reader->profile;
	struct cursor bytes;
	while ((bytes = input_peek(input, SONDE_CHUNK_HEADER_SIZE)).left == SONDE_CHUNK_HEADER_SIZE &&
	       !builder_is_too_large(reader->builder)) {
		struct chunk_header header;
		if (!parse_header(bytes, &header)) {
			reader->is_lost = true;
			input_skip(input, 1);
			continue;
		}
		// Another log follows, whose ids would mix with this one's.
		if (header.number < reader->next_chunk) {
			builder_add_note(reader->builder, "the file goes on with another log, which was not read");
			return;
		}
		bytes = input_peek(input, SONDE_CHUNK_HEADER_SIZE + header.size);
		if (bytes.left < SONDE_CHUNK_HEADER_SIZE + header.size)
			break;
		profile->damaged_chunks += max_u64(header.number - reader->next_chunk, reader->is_lost);
		reader->next_chunk = header.number + 1;
		reader->is_lost = false;
		input_skip(input, SONDE_CHUNK_HEADER_SIZE);
		cursor_take(&bytes, SONDE_CHUNK_HEADER_SIZE);
		if (sonde_checksum(bytes.at, bytes.left) == header.checksum) {
			profile->damaged_chunks += !read_payload(reader, bytes, header.raw_size);
			input_skip(input, header.size);
		} else {
			// Bytes may be missing from it, so the next header could be anywhere. The gap in numbers will count
			// it.
			reader->next_chunk--;
			reader->is_lost = true;
		}
	}
	profile->is_cut = bytes.left >= (reader->is_lost ? SONDE_CHUNK_HEADER_SIZE : 1);
}

struct sonde_reader *sonde_reader_create(struct builder *builder)
{
	struct sonde_reader *reader = must_new(struct sonde_reader);
	*reader = (struct sonde_reader){.builder = builder, .profile = builder->profile, .zstd = ZSTD_createDCtx()};
	struct runtime *runtime = builder->profile->runtime;
	if (runtime) {
		runtime->header = (struct log_header){MLPD_PROFILER_MAJOR, 0, MLPD_DATA_VERSION};
		reader->decoder = (struct decoder){take_runtime_event, runtime, MLPD_DATA_VERSION,
		                                   .bases.is_compact = true, .sizes = runtime->sizes};
		decoder_prepare(&reader->decoder);
	}
	return reader;
}

void sonde_reader_read(struct sonde_reader *reader, struct input *input)
{
	read_chunks(reader, input);
	take_batch(reader);
	array_each (open, &reader->open_waits) {
		open->row.longest = excess(reader->profile->duration, open->since);
		open->row.weight = excess(open->row.longest, open->counted);
		if (open->row.node)
			builder_add(reader->builder, &open->row, open->since + open->counted);
		open->counted += open->row.weight;
	}
}

void sonde_reader_free(struct sonde_reader *reader)
{
	array_free(&reader->open_waits);
	array_free(&reader->raw);
	decoder_free(&reader->decoder);
	ZSTD_freeDCtx(reader->zstd);
	free(reader);
}

bool read_sonde(struct input *input, struct builder *builder, struct error *error)
{
	struct cursor header = input_peek(input, SONDE_FILE_HEADER_SIZE);
	cursor_take(&header, SONDE_FILE_MAGIC_SIZE);
	uint64_t version = cursor_fixed(&header, 4);
	builder_set_text(builder, &builder->profile->engine, "unknown");
	if (header.overrun)
		return builder->profile->is_cut = true;
	if (!version || version > SONDE_FORMAT_VERSION)
		return fail(error,
		            "it has format version %" PRIu64 ", and this sonde reads up to %d; use a newer sonde",
		            version, SONDE_FORMAT_VERSION);
	input_skip(input, SONDE_FILE_HEADER_SIZE);

	struct sonde_reader *reader = sonde_reader_create(builder);
	sonde_reader_read(reader, input);
	builder->profile->damaged_chunks += reader->is_lost;
	sonde_reader_free(reader);
	return true;
}
