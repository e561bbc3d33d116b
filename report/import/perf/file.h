// A perf.data file, taken apart. It points into the bytes that were read.
#pragma once

#include <linux/perf_event.h>

#include "base/containers/map.h"
#include "unwind/arch/machine.h"
#include "writer/input.h"

struct perf_event {
	struct perf_event_attr attributes;
	const char *name; // NULL if the file does not say
	uint64_t sample_count;
};

struct perf_record {
	uint32_t type;
	uint16_t misc;
	struct cursor fields;
};

struct timed_record {
	uint64_t time;
	const uint8_t *start;
};

struct perf_file {
	ARRAY(struct perf_event) events;
	struct map events_by_id;
	ARRAY(struct timed_record) records;                  // samples, mappings, names and forks, by time
	struct map build_ids;                                // by path, in hexadecimal
	const char *version, *host, *release, *architecture; // "" if unknown
	struct cursor arguments;                             // perf's own; see perf_next_string
	uint64_t lost_records, lost_samples, throttles;
	bool has_trace; // of a CPU's instructions
	struct log_loss loss;
	bytes_t unpacked;
};

// Frees nothing on failure.
bool perf_file_read(struct perf_file *file, struct input *input, struct error *error);
void perf_file_free(struct perf_file *file);
// NULL if the file has none for that path.
const char *perf_build_id(const struct perf_file *file, const char *path);
const char *perf_next_string(struct cursor *strings);
struct perf_record perf_record_at(const uint8_t *start);
// The caller frees it.
char *hexadecimal(struct cursor bytes);

// records.c
struct perf_sample {
	struct perf_event *event;
	uint64_t pc, time, period;
	uint32_t pid, tid;
	struct cursor counts; // a value, an id and perhaps more for each event that was read with the sample
	size_t count_size, id_offset; // within one of those
	struct cursor chain;          // addresses and PERF_CONTEXT_* marks, innermost first
	struct registers registers;   // of user code
	struct cursor stack;
};

struct perf_mapping {
	uint32_t pid;
	uint64_t start, size, offset;
	uint64_t inode, generation; // 0 if unknown
	struct cursor build_id;
	const char *path;
};

// NULL for an id that no event has.
struct perf_event *perf_event_with_id(const struct perf_file *file, uint64_t id);
// These fail if the record is damaged.
bool perf_decode_sample(const struct perf_file *file, struct cursor fields, struct perf_sample *sample);
bool perf_decode_mapping(struct perf_record record, struct perf_mapping *mapping);
// For a record that is no sample. 0 if it has none.
uint64_t perf_time_of(const struct perf_file *file, struct cursor fields);
