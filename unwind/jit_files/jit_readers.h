// The two files in which a JIT names its code: the perf map and the jitdump. Neither is trusted.
#pragma once

#include "unwind/jit/generated.h"
#include "unwind/jit/source_map.h"

// A reader needs no more than this at once, and skips a longer line or record.
enum { LONGEST_MAP_LINE = 64 << 10, LARGEST_DUMP_RECORD = 16 << 20, LARGEST_JIT_CODE = 1 << 30 };

static inline bool is_code_range(uint64_t start, uint64_t size)
{
	return size && size <= LARGEST_JIT_CODE && start + size > start;
}

struct jit_event {
	uint64_t time;       // on CLOCK_MONOTONIC; 0 if the file does not say
	uint64_t moved_from; // if not 0, this is a move, and the code has only its new start and its size
	struct generated_code code;
};

// Set `take` and `context`, and zero the rest.
struct jit_reader {
	void (*take)(void *context, const struct jit_event *event);
	void *context;
	uint64_t malformed; // lines or records that were skipped

	uint64_t to_skip;
	bool has_header, has_foreign_clock, is_out_of_sync;
	bytes_t lines; // the debug record that came last
};

// Each calls `take` for every complete event, and returns how many bytes it consumed. Pass the rest again when
// more has been read.
size_t perf_map_read(struct jit_reader *reader, struct cursor bytes);
size_t jitdump_read(struct jit_reader *reader, struct cursor bytes);
void jit_reader_free(struct jit_reader *reader);
