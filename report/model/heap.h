// What a log of `record --heap` says of the heap, whatever the profile's rows are weighed by.
#pragma once

#include "base/containers/array.h"
#include "report/model/source_line.h"
#include "writer/vocabulary.h"

enum { MOST_HEAP_POINTS = 64 };

// The live bytes of one stack of one thread, at even steps through its process's life.
struct heap_history {
	uint32_t thread, node; // the node is a stack of the builder's until the profile is resolved
	struct source_line line;
	uint32_t count;
	uint64_t step;
	float *points;
};

// Sums over the processes, which hold until the next.
struct heap_level {
	uint64_t time, live, resident;
};

// All is of the range of time that was read, and objects are whole.
struct heap_summary {
	uint64_t interval; // 0 if the heap was not recorded
	struct heap_amount allocated, live;
	uint64_t peak, peak_time;
	uint32_t ended_processes; // whose bytes at their own end are part of `live`
	bool is_of_several_logs;  // then only `allocated` is known
	struct {
		uint32_t process;
		uint64_t time, all, anonymous, live;
	} resident; // the largest RSS that any process was seen with
	ARRAY(struct heap_level) levels;
	ARRAY(struct heap_history) histories;
};

// The columns of a profile that was read with `has_all_heap_types`.
enum heap_type {
	HEAP_ALLOCATED_OBJECTS,
	HEAP_ALLOCATED_BYTES,
	HEAP_LIVE_OBJECTS,
	HEAP_LIVE_BYTES,
	HEAP_TYPE_COUNT
};
extern const char *const heap_type_names[HEAP_TYPE_COUNT]; // pprof's
