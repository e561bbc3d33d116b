// The whole file is kept in memory: its build ids come last, and each CPU's records are written in batches, out
// of order. In a pipe, what a file has in its header comes as records.
#include "report/import/perf/file.h"

#include <stdio.h>
#include <zstd.h>

#define LARGEST_FILE (4096 * MIB)
#define TOO_LARGE \
	"it is a perf.data of more than 4 GB or 50 million records; record for less time, with a lower -F or " \
	"with " \
	"a smaller --call-graph dwarf,SIZE"
enum { MOST_RECORDS = 50000000, MOST_EVENTS = 4096, MOST_IDS = 1 << 22 };
enum { PIPE_HEADER_SIZE = 16, FILE_HEADER_SIZE = 104, SECTION_SIZE = 16, LONGEST_BUILD_ID = 20 };

// The records that perf adds to the kernel's.
enum {
	USER_ATTRIBUTES = 64,
	USER_TRACING_DATA = 66,
	USER_BUILD_ID,
	USER_AUXTRACE = 71,
	USER_FEATURE = 80,
	USER_COMPRESSED,
	USER_COMPRESSED_ALIGNED = 83
};

enum {
	FEATURE_BUILD_ID = 2,
	FEATURE_HOST,
	FEATURE_RELEASE,
	FEATURE_VERSION,
	FEATURE_ARCHITECTURE,
	FEATURE_ARGUMENTS = 11,
	FEATURE_EVENT_NAMES,
	FEATURE_DIRECTORY = 24
};

struct reader {
	struct perf_file *file;
	ZSTD_DCtx *zstd; // all compressed records are one stream
	uint64_t time;   // of the latest record
	bool is_too_large, is_part_of_directory;
};

char *hexadecimal(struct cursor bytes)
{
	char *text = must_calloc(2 * bytes.left + 1, 1);
	for (size_t i = 0; i < bytes.left; i++)
		snprintf(text + 2 * i, 3, "%02x", bytes.at[i]);
	return text;
}

const char *perf_next_string(struct cursor *strings)
{
	struct cursor padded = cursor_take(strings, cursor_fixed(strings, 4));
	return cursor_string(&padded);
}

struct perf_record perf_record_at(const uint8_t *start)
{
	struct perf_event_header header;
	memcpy(&header, start, sizeof header);
	return (struct perf_record){header.type, header.misc,
	                            cursor_over(start + sizeof header, header.size - sizeof header)};
}

// NULL at the end, and at a record that is cut or has an impossible size. Those leave bytes in `records`.
static const uint8_t *next_record(struct cursor *records)
{
	struct perf_event_header header;
	if (records->left < sizeof header)
		return NULL;
	memcpy(&header, records->at, sizeof header);
	return header.size >= sizeof header && header.size <= records->left ? cursor_take(records, header.size).at
	                                                                    : NULL;
}

static void add_event(struct reader *reader, struct cursor attributes, struct cursor ids)
{
	struct perf_file *file = reader->file;
	struct perf_event event = {0};
	reader->is_too_large |=
	    file->events.count == MOST_EVENTS || file->events_by_id.count + ids.left / WORD > MOST_IDS;
	if (attributes.left < PERF_ATTR_SIZE_VER0 || reader->is_too_large)
		return;
	memcpy(&event.attributes, attributes.at, min_u64(attributes.left, sizeof event.attributes));
	array_push(&file->events, event);
	while (ids.left >= WORD)
		map_put(&file->events_by_id, cursor_fixed(&ids, WORD), 0, file->events.count);
}

const char *perf_build_id(const struct perf_file *file, const char *path)
{
	struct text_key key = map_key_of_text(path, 0);
	const char *build_id = map_get_pointer(&file->build_ids, key.key, key.subkey);
	return build_id && *build_id ? build_id : NULL;
}

static void add_build_id(struct perf_file *file, struct perf_record record)
{
	enum { MISC_HAS_SIZE = 1 << 15 };
	cursor_take(&record.fields, 4);
	struct cursor bytes = cursor_take(&record.fields, LONGEST_BUILD_ID);
	uint8_t size = (uint8_t)cursor_fixed(&record.fields, 4);
	if (record.misc & MISC_HAS_SIZE)
		bytes.left = min_u64(bytes.left, size);
	struct text_key key = map_key_of_text(cursor_string(&record.fields), 0);
	char *text = hexadecimal(bytes), *known = map_get_pointer(&file->build_ids, key.key, key.subkey);
	if (!known) {
		map_put_pointer(&file->build_ids, key.key, key.subkey, text);
		return;
	}
	// With two for one path, as from two containers, nothing tells which mapping has which.
	if (strcmp(known, text) != 0)
		*known = 0;
	free(text);
}

static void name_events(struct perf_file *file, struct cursor bytes)
{
	uint64_t count = cursor_fixed(&bytes, 4), attributes_size = cursor_fixed(&bytes, 4);
	for (size_t i = 0; i < min_u64(count, file->events.count); i++) {
		cursor_take(&bytes, attributes_size);
		uint64_t ids = cursor_fixed(&bytes, 4);
		const char *name = perf_next_string(&bytes);
		cursor_take(&bytes, ids * WORD);
		file->events.items[i].name = *name ? name : NULL;
	}
}

static void take_feature(struct reader *reader, uint64_t feature, struct cursor bytes)
{
	struct perf_file *file = reader->file;
	switch (feature) {
	case FEATURE_BUILD_ID:
		for (const uint8_t *start; file->build_ids.count < MOST_IDS && (start = next_record(&bytes));)
			add_build_id(file, perf_record_at(start));
		break;
	case FEATURE_HOST: file->host = perf_next_string(&bytes); break;
	case FEATURE_RELEASE: file->release = perf_next_string(&bytes); break;
	case FEATURE_VERSION: file->version = perf_next_string(&bytes); break;
	case FEATURE_ARCHITECTURE: file->architecture = perf_next_string(&bytes); break;
	case FEATURE_ARGUMENTS:
		cursor_take(&bytes, 4);
		file->arguments = bytes;
		break;
	case FEATURE_EVENT_NAMES: name_events(file, bytes); break;
	case FEATURE_DIRECTORY: reader->is_part_of_directory = true; break;
	default: break;
	}
}

static void unpack(struct reader *reader, struct cursor packed)
{
	bytes_t *unpacked = &reader->file->unpacked;
	ZSTD_inBuffer in = {packed.at, packed.left};
	for (bool has_more = !reader->file->loss.damaged_chunks; has_more && !reader->is_too_large;) {
		ZSTD_outBuffer out = {array_reserve(unpacked, unpacked->count + MIB), unpacked->count + MIB,
		                      unpacked->count};
		bool is_damaged = ZSTD_isError(ZSTD_decompressStream(reader->zstd, &out, &in));
		reader->file->loss.damaged_chunks += is_damaged;
		unpacked->count = out.pos;
		reader->is_too_large = unpacked->count > LARGEST_FILE;
		has_more = !is_damaged && (in.pos < in.size || out.pos == out.size);
	}
}

static void take_own_record(struct reader *reader, struct perf_record record, struct cursor *following)
{
	struct cursor *fields = &record.fields, ahead = *fields;
	switch (record.type) {
	case USER_ATTRIBUTES: {
		struct cursor attributes = cursor_take(fields, cursor_fixed(&ahead, WORD) >> 32);
		add_event(reader, attributes, *fields);
		break;
	}
	case USER_TRACING_DATA: cursor_take(following, cursor_fixed(fields, 4)); break;
	case USER_AUXTRACE:
		cursor_take(following, cursor_fixed(fields, WORD));
		reader->file->has_trace = true;
		break;
	case USER_BUILD_ID: add_build_id(reader->file, record); break;
	case USER_FEATURE: {
		uint64_t feature = cursor_fixed(fields, WORD);
		take_feature(reader, feature, *fields);
		break;
	}
	case USER_COMPRESSED: unpack(reader, *fields); break;
	case USER_COMPRESSED_ALIGNED: unpack(reader, cursor_take(fields, cursor_fixed(fields, WORD))); break;
	default: break;
	}
}

static void take_kernel_record(struct reader *reader, const uint8_t *start)
{
	enum { MISC_DROPPED_BY_FILTER = 1 << 15 };
	struct perf_file *file = reader->file;
	struct perf_record record = perf_record_at(start);
	struct perf_sample sample;
	switch (record.type) {
	case PERF_RECORD_LOST:
		cursor_take(&record.fields, WORD);
		file->lost_records += cursor_fixed(&record.fields, WORD);
		return;
	case PERF_RECORD_LOST_SAMPLES:
		file->lost_samples += record.misc & MISC_DROPPED_BY_FILTER ? 0 : cursor_fixed(&record.fields, WORD);
		return;
	case PERF_RECORD_THROTTLE: file->throttles++; return;
	case PERF_RECORD_SAMPLE:
		if (!perf_decode_sample(file, record.fields, &sample)) {
			file->loss.damaged_chunks++;
			return;
		}
		sample.event->sample_count++;
		reader->time = sample.time;
		break;
	case PERF_RECORD_MMAP:
	case PERF_RECORD_MMAP2:
	case PERF_RECORD_COMM:
	case PERF_RECORD_FORK: reader->time = perf_time_of(file, record.fields); break;
	default: return;
	}
	array_push(&file->records, {reader->time, start});
	reader->is_too_large |= file->records.count > MOST_RECORDS;
}

// What was unpacked has only the kernel's records.
static void take_records(struct reader *reader, struct cursor records, bool is_unpacked)
{
	for (const uint8_t *start; !reader->is_too_large && (start = next_record(&records));)
		if (perf_record_at(start).type < USER_ATTRIBUTES)
			take_kernel_record(reader, start);
		else if (!is_unpacked)
			take_own_record(reader, perf_record_at(start), &records);
	reader->file->loss.is_cut |= records.overrun || (records.left && records.left <= UINT16_MAX);
	reader->file->loss.damaged_chunks += records.left > UINT16_MAX;
}

// As much of it as the file has.
static struct cursor next_section(struct reader *reader, struct cursor whole, struct cursor *table)
{
	uint64_t offset = cursor_fixed(table, WORD), size = cursor_fixed(table, WORD);
	cursor_take(&whole, offset);
	reader->file->loss.is_cut |= table->overrun || size > whole.left;
	return cursor_take(&whole, min_u64(size, whole.left));
}

// Gives the records.
static struct cursor take_file_header(struct reader *reader, struct cursor whole)
{
	struct cursor header = whole;
	cursor_take(&header, PIPE_HEADER_SIZE);
	uint64_t event_size = cursor_fixed(&header, WORD);
	for (struct cursor events = next_section(reader, whole, &header);
	     event_size > SECTION_SIZE && events.left >= event_size;) {
		struct cursor attributes = cursor_take(&events, event_size - SECTION_SIZE);
		add_event(reader, attributes, next_section(reader, whole, &events));
	}
	struct cursor records = next_section(reader, whole, &header), rest = whole;
	if (header.overrun || records.overrun)
		return records;
	cursor_take(&rest, (size_t)(records.at - whole.at) + records.left);
	cursor_take(&header, SECTION_SIZE);
	uint64_t features = cursor_fixed(&header, WORD);
	reader->is_part_of_directory = features >> FEATURE_DIRECTORY & 1;
	// perf fills in the size as it ends, so one that was killed has left 0.
	if (!records.left) {
		reader->file->loss.is_cut = true;
		return rest;
	}
	for (; features; features &= features - 1)
		take_feature(reader, (uint64_t)__builtin_ctzll(features), next_section(reader, whole, &rest));
	return records;
}

static int by_time(const void *left, const void *right)
{
	const struct timed_record *a = left, *b = right;
	return a->time != b->time ? compare_u64(a->time, b->time)
	                          : compare_u64((uintptr_t)a->start, (uintptr_t)b->start);
}

bool perf_file_read(struct perf_file *file, struct input *input, struct error *error)
{
	*file = (struct perf_file){.version = "", .host = "", .release = "", .architecture = ""};
	struct cursor whole = input_peek_all(input, LARGEST_FILE), records = whole;
	if (whole.overrun)
		return fail(error, TOO_LARGE);
	cursor_take(&records, WORD);
	uint64_t header_size = cursor_fixed(&records, WORD);
	struct reader reader = {file, ZSTD_createDCtx()};
	if (header_size >= FILE_HEADER_SIZE)
		records = take_file_header(&reader, whole);
	if (header_size >= FILE_HEADER_SIZE || header_size == PIPE_HEADER_SIZE)
		take_records(&reader, records, false);
	take_records(&reader, cursor_over(file->unpacked.items, file->unpacked.count), true);
	ZSTD_freeDCtx(reader.zstd);
	file->loss.is_cut |= input_is_damaged(input);
	if (reader.is_too_large)
		return fail(error, TOO_LARGE);
	if (reader.is_part_of_directory)
		return fail(error, "it is one part of what 'perf record --threads' wrote; record without --threads");
	array_sort(&file->records, by_time);
	return file->events.count ||
	       fail(error, "it is a perf.data whose header is cut or damaged; record it again");
}

void perf_file_free(struct perf_file *file)
{
	array_free(&file->events);
	array_free(&file->records);
	array_free(&file->unpacked);
	map_free(&file->events_by_id);
	map_free_with_values(&file->build_ids);
}
