#include "writer/sonde/decoder.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/system/source_stamp.h"
#include "base/text.h"

// For a field that early logs lack.
static ALWAYS_INLINE uint64_t optional_uleb(struct cursor *fields)
{
	return fields->left ? cursor_uleb(fields) : 0;
}

static void decode_info(struct sonde_decoder *decoder, struct cursor *fields, struct sonde_record *record)
{
	struct log_info *info = &record->info.log;
	uint64_t mode = cursor_uleb(fields);
	*info = (struct log_info){mode <= MODE_EVENT ? (enum profile_mode)mode : MODE_CPU};
	info->period = cursor_uleb(fields);
	info->max_frames = cursor_uleb(fields);
	info->start = cursor_uleb(fields);
	info->start_date = cursor_uleb(fields);
	info->command = cursor_string(fields);
	info->engine = cursor_string(fields);
	for (uint64_t left = optional_uleb(fields); left && fields->left; left--) {
		const char *name = cursor_string(fields);
		if (info->event_count < LOG_MOST_EVENTS)
			info->events[info->event_count++] = name;
	}
	decoder->event_count = decoder->event_count ? decoder->event_count : info->event_count;
	if (!fields->left)
		return;
	info->options = cursor_string(fields);
	info->pid = (uint32_t)cursor_uleb(fields);
	info->port = (uint32_t)cursor_uleb(fields);
	info->clock_cost = (uint32_t)cursor_uleb(fields);
	record->info.architecture = cursor_string(fields);
	info->heap_interval = optional_uleb(fields);
}

static void decode_frame(struct sonde_decoder *decoder, struct cursor *fields, struct sonde_record *record)
{
	record->id = decoder->frame += cursor_sleb(fields);
	record->frame.module = cursor_uleb(fields);
	record->frame.address = cursor_uleb(fields);
	record->frame.function = cursor_uleb(fields);
	uint32_t count = 0;
	for (; fields->left && count <= MOST_INLINED; count++) {
		struct sonde_place *place = &record->frame.places[count];
		place->function = count ? cursor_uleb(fields) : record->frame.function;
		place->file = cursor_uleb(fields);
		place->line = cursor_uleb(fields);
	}
	record->frame.place_count = count;
}

static void decode_stack(struct sonde_decoder *decoder, struct cursor *fields, struct sonde_record *record)
{
	uint64_t id = record->id = decoder->stack += cursor_sleb(fields), back = cursor_uleb(fields);
	record->stack.caller = back ? id - back : 0;
	record->stack.frame = cursor_uleb(fields);
	// A caller has a lower id, which rules out cycles.
	if (back >= id)
		cursor_fail(fields);
}

static inline bool decode_sample(struct sonde_decoder *decoder, struct cursor fields,
                                 struct sonde_record *record)
{
	record->id = cursor_uleb(&fields);
	record->sample.time = (decoder->time += cursor_sleb(&fields)) * MICROSECOND;
	record->sample.stack = cursor_uleb(&fields);
	record->sample.weight = cursor_uleb(&fields);
	record->sample.state = cursor_uleb(&fields);
	record->sample.wait = cursor_uleb(&fields);
	for (size_t i = 1; i < decoder->event_count; i++)
		record->sample.other_counts[i - 1] = optional_uleb(&fields);
	record->sample.region = optional_uleb(&fields);
	record->sample.unsure[0] = optional_uleb(&fields);
	record->sample.unsure[1] = optional_uleb(&fields);
	return !fields.overrun;
}

// A value that a later release has added reads as `otherwise`.
static unsigned decode_choice(struct cursor *fields, unsigned count, unsigned otherwise)
{
	uint64_t value = cursor_uleb(fields);
	return value < count ? (unsigned)value : otherwise;
}

static void decode_wait(struct cursor *fields, struct log_wait *wait)
{
	*wait = (struct log_wait){decode_choice(fields, WAIT_KIND_COUNT, WAIT_UNKNOWN)};
	snprintf(wait->call, sizeof wait->call, "%s", cursor_string(fields));
	wait->objects = (uint32_t)cursor_uleb(fields);
	if (!fields->left)
		return;
	wait->object = decode_choice(fields, OBJECT_COUNT, OBJECT_UNKNOWN);
	wait->name = cursor_string(fields);
	wait->other.relation = decode_choice(fields, RELATION_COUNT, RELATION_NONE);
	wait->other.pid = (uint32_t)cursor_uleb(fields);
	wait->other.tid = (uint32_t)cursor_uleb(fields);
	snprintf(wait->other.name, sizeof wait->other.name, "%s", cursor_string(fields));
	wait->cycle = decode_choice(fields, CYCLE_COUNT, CYCLE_NONE);
	wait->has_timeout = cursor_uleb(fields);
}

static void decode_heap(struct cursor *fields, struct sonde_record *record)
{
	struct log_heap *heap = &record->heap.log;
	heap->process = cursor_uleb(fields);
	heap->time = cursor_uleb(fields) * MICROSECOND;
	heap->status = decode_choice(fields, HEAP_STATUS_COUNT, HEAP_IN_USE);
	heap->resident = cursor_uleb(fields);
	heap->anonymous = cursor_uleb(fields);
	heap->use_count = cursor_uleb(fields);
	record->heap.uses = *fields;
}

bool sonde_decode_heap_use(struct sonde_record *record, struct log_heap_use *use)
{
	if (!record->heap.log.use_count)
		return false;
	record->heap.log.use_count--;
	uint64_t *const fields[] = {&use->site, &use->allocated.bytes, &use->allocated.objects, &use->live.bytes,
	                            &use->live.objects};
	for (size_t i = 0; i < COUNT_OF(fields); i++)
		*fields[i] = cursor_uleb(&record->heap.uses);
	return !record->heap.uses.overrun;
}

static struct cursor decode_bytes(struct cursor *fields, uint64_t most)
{
	uint64_t size = cursor_uleb(fields);
	return cursor_take(fields, size <= most ? size : UINT64_MAX);
}

static void decode_code(const struct sonde_decoder *decoder, struct cursor *fields, struct sonde_record *record)
{
	record->id = cursor_uleb(fields);
	if (record->type == RECORD_CODE_OF_FRAME) {
		record->frame_of_code = decoder->frame;
	} else if (record->type == RECORD_CODE_TARGET) {
		record->target_address = cursor_uleb(fields);
		record->name = cursor_string(fields);
	} else if (record->type == RECORD_CODE_LINES) {
		record->source_map = decode_bytes(fields, LARGEST_SOURCE_MAP);
	} else {
		record->code.machine = cursor_uleb(fields);
		record->code.start = cursor_uleb(fields);
		record->code.address = cursor_uleb(fields);
		struct cursor bytes = decode_bytes(fields, LARGEST_LOGGED_CODE);
		record->code.bytes = bytes.at;
		record->code.size = bytes.left;
	}
}

// For the records that begin with a plain id.
static void decode_after_id(struct cursor *fields, struct sonde_record *record)
{
	record->id = cursor_uleb(fields);
	if (record->type == RECORD_PROCESS) {
		record->process.pid = (uint32_t)cursor_uleb(fields);
		record->name = cursor_string(fields);
		record->process.not_sampled = cursor_string(fields);
		record->process.run = (uint32_t)optional_uleb(fields);
		record->process.command = fields->left ? cursor_string(fields) : "";
	} else if (record->type == RECORD_TITLE) {
		record->title_weight = cursor_uleb(fields);
		record->name = cursor_string(fields);
	} else if (record->type == RECORD_THREAD) {
		record->thread.process = cursor_uleb(fields);
		record->thread.tid = cursor_uleb(fields);
		cursor_uleb(fields); // when it began
		record->name = cursor_string(fields);
		record->thread.key = fields->left ? cursor_uleb(fields) : record->thread.tid;
	} else if (record->type == RECORD_MODULE) {
		record->name = cursor_string(fields);
		const char *id = fields->left ? cursor_string(fields) : "",
		           *stamp = text_after(id, SOURCE_STAMP_PREFIX);
		record->module.build_id = stamp ? "" : id;
		record->module.source_stamp = stamp ? strtoull(stamp, NULL, 16) : 0;
		record->module.text.start = optional_uleb(fields);
		record->module.text.offset = optional_uleb(fields);
		record->module.text.size = optional_uleb(fields);
	} else if (record->type == RECORD_FUNCTION) {
		record->function.module = cursor_uleb(fields);
		uint64_t kind = cursor_uleb(fields);
		record->function.kind = kind < FUNCTION_KIND_COUNT ? (enum function_kind)kind : FUNCTION_NATIVE;
		record->name = cursor_string(fields);
		record->function.file = optional_uleb(fields);
		record->function.start_line = (uint32_t)optional_uleb(fields);
	} else if (record->type == RECORD_WAIT) {
		decode_wait(fields, &record->wait);
	} else if (record->type == RECORD_HEAP_SITE) {
		record->site.thread = cursor_uleb(fields);
		record->site.stack = cursor_uleb(fields);
		record->site.region = cursor_uleb(fields);
	} else if (record->type == RECORD_EVENTS) {
		record->events.time = cursor_uleb(fields);
		record->events.bytes = cursor_take(fields, cursor_uleb(fields));
	} else if (record->type == RECORD_REGION) {
		record->region.outer = cursor_uleb(fields);
		record->name = cursor_string(fields);
		record->region.count = cursor_uleb(fields);
		record->region.elapsed = cursor_uleb(fields);
		if (record->region.outer >= record->id)
			cursor_fail(fields);
	}
}

// Says whether the record is whole.
__attribute__((noinline)) static bool decode_other(struct sonde_decoder *decoder, struct cursor fields,
                                                   struct sonde_record *record)
{
	switch (record->type) {
	case RECORD_UNKNOWN:
	case RECORD_END: break;
	case RECORD_INFO: decode_info(decoder, &fields, record); break;
	case RECORD_NOTE: record->name = cursor_string(&fields); break;
	case RECORD_FRAME: decode_frame(decoder, &fields, record); break;
	case RECORD_STACK: decode_stack(decoder, &fields, record); break;
	case RECORD_HEAP: decode_heap(&fields, record); break;
	case RECORD_CODE_OF_FRAME:
	case RECORD_CODE:
	case RECORD_CODE_TARGET:
	case RECORD_CODE_LINES: decode_code(decoder, &fields, record); break;
	case RECORD_TOTALS:
		record->totals.time = cursor_uleb(&fields) * MICROSECOND;
		for (record->totals.count = 0; record->totals.count < TOTAL_COUNT && fields.left;)
			record->totals.values[record->totals.count++] = cursor_uleb(&fields);
		break;
	default: decode_after_id(&fields, record);
	}
	return !fields.overrun;
}

// Samples are nearly all of a large log, so their cursors stay in registers.
bool sonde_decode_record(struct sonde_decoder *decoder, struct sonde_record *record)
{
	struct cursor records = cursor_over(decoder->records.at, decoder->records.left);
	if (!records.left)
		return false;
	uint64_t type = cursor_uleb(&records);
	struct cursor fields = cursor_take(&records, cursor_uleb(&records));
	fields.overrun = records.overrun;
	decoder->records.at = records.at;
	decoder->records.left = records.left;
	record->type = type < RECORD_TYPE_COUNT ? (enum sonde_record_type)type : RECORD_UNKNOWN;
	if (type == RECORD_SAMPLE || type == RECORD_OPEN_WAIT ? decode_sample(decoder, fields, record)
	                                                      : decode_other(decoder, fields, record))
		return true;
	decoder->loss->damaged_chunks++;
	return false;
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

static bool decompress(struct sonde_decoder *decoder, struct cursor payload, size_t raw_size)
{
	decoder->zstd = decoder->zstd ? decoder->zstd : ZSTD_createDCtx();
	decoder->records = cursor_over(array_reserve(&decoder->raw, raw_size), raw_size);
	decoder->time = decoder->frame = decoder->stack = 0;
	return ZSTD_decompressDCtx(decoder->zstd, decoder->raw.items, raw_size, payload.at, payload.left) ==
	       raw_size;
}

bool sonde_decode_chunk(struct sonde_decoder *decoder, struct input *input)
{
	struct cursor bytes;
	while ((bytes = input_peek(input, SONDE_CHUNK_HEADER_SIZE)).left == SONDE_CHUNK_HEADER_SIZE) {
		struct chunk_header header;
		if (!parse_header(bytes, &header)) {
			decoder->is_lost = true;
			input_skip(input, 1);
			continue;
		}
		if ((decoder->has_another_log = header.number < decoder->next_chunk))
			return false;
		bytes = input_peek(input, SONDE_CHUNK_HEADER_SIZE + header.size);
		if (bytes.left < SONDE_CHUNK_HEADER_SIZE + header.size)
			break;
		decoder->loss->damaged_chunks += max_u64(header.number - decoder->next_chunk, decoder->is_lost);
		input_skip(input, SONDE_CHUNK_HEADER_SIZE);
		cursor_take(&bytes, SONDE_CHUNK_HEADER_SIZE);
		// Bytes may be missing from a chunk with a wrong checksum, so the next header could be anywhere. The
		// gap in numbers will count the chunk.
		decoder->is_lost = sonde_checksum(bytes.at, bytes.left) != header.checksum;
		decoder->next_chunk = header.number + !decoder->is_lost;
		if (decoder->is_lost)
			continue;
		input_skip(input, header.size);
		if (decompress(decoder, bytes, header.raw_size))
			return true;
		decoder->loss->damaged_chunks++;
	}
	decoder->loss->is_cut = bytes.left >= (decoder->is_lost ? SONDE_CHUNK_HEADER_SIZE : 1);
	return false;
}

bool sonde_decode_header(struct input *input, struct log_loss *loss, struct error *error)
{
	struct cursor header = input_peek(input, SONDE_FILE_HEADER_SIZE);
	input_skip(input, header.left);
	cursor_take(&header, SONDE_FILE_MAGIC_SIZE);
	uint64_t version = cursor_fixed(&header, 4);
	loss->is_cut = header.overrun;
	return header.overrun || (version && version <= SONDE_FORMAT_VERSION) ||
	       fail(error, "it has format version %" PRIu64 ", and this sonde reads up to %d; use a newer sonde",
	            version, SONDE_FORMAT_VERSION);
}

void sonde_decoder_free(struct sonde_decoder *decoder)
{
	array_free(&decoder->raw);
	ZSTD_freeDCtx(decoder->zstd);
}
