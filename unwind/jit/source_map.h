// Which source a piece of generated code came from, in a form that can travel as bytes.
//
// It is the size of a table of strings, that table, and entries in rising order of offset. An entry holds from
// its offset on: its number of places, and for each its function, file and line. Strings go by their offset in
// the table, and all numbers are ULEB128.
#pragma once

#include "base/containers/bytes.h"
#include "base/containers/cursor.h"
#include "base/containers/map.h"

// A list of these goes from the innermost inlined function to the one that was compiled.
struct source_place {
	const char *function; // "" for the one that was compiled
	const char *file;     // "" if unknown
	uint32_t line;        // 0 if unknown
	// A map does not hold these.
	uint32_t start_line;            // of the function, or 0
	const char *start_file;         // NULL if that is in `file`
	const uint8_t *md5, *start_md5; // of those files as they were compiled, or NULL
};

typedef ARRAY(struct source_place) source_places_t;

// A zeroed one is empty.
struct source_map_builder {
	bytes_t strings, entries;
	struct map offset_of_string;
};

void source_map_add(struct source_map_builder *builder, uint64_t offset, const struct source_place *places,
                    size_t count);
// Frees the builder. The caller frees the result, which is empty if nothing was added.
bytes_t source_map_finish(struct source_map_builder *builder);

// The map is not trusted. The places point into it.
void source_map_find(struct cursor map, uint64_t offset, source_places_t *places);

// Goes through a map's entries in order.
struct source_map_reader {
	struct cursor strings, entries;
	uint64_t next_offset; // of the entry that comes next; UINT64_MAX after the last
};

struct source_map_reader source_map_read(struct cursor map);
// Replaces the places with those of the next entry.
void source_map_next(struct source_map_reader *reader, source_places_t *places);
