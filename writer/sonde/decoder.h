// Decodes the chunks and records of a .sonde log. docs/log-format.md describes them.
#pragma once

#include <zstd.h>

#include "writer/input.h"
#include "writer/sonde/format.h"
#include "writer/vocabulary.h"

enum { MOST_INLINED = 256 };

// Ids are the log's own, and times are ns since the start. Texts last until the next chunk is decoded.
struct sonde_record {
	enum sonde_record_type type;
	uint64_t id;      // of what it defines, or of the thread that it is about
	const char *name; // or a note's text, or a module's path
	union {
		struct {
			struct log_info log;
			const char *architecture;
		} info; // `options` is NULL in early logs
		struct {
			uint32_t pid, run;
			const char *not_sampled, *command;
		} process;
		uint64_t title_weight;
		struct {
			uint64_t process, tid, key;
		} thread;
		struct {
			uint64_t outer, count, elapsed;
		} region;
		struct {
			const char *build_id;
			uint64_t source_stamp;
			struct log_text text;
		} module;
		struct {
			uint64_t module, file;
			enum function_kind kind;
			uint32_t start_line;
		} function;
		uint64_t frame_of_code; // the id is the code's
		struct log_code code;
		uint64_t target_address;
		struct cursor source_map;
		struct {
			uint64_t module, address, function;
			uint32_t place_count; // for the frame's own function, and then for those inlined into it
			struct sonde_place {
				uint64_t function, file, line;
			} places[MOST_INLINED + 1];
		} frame;
		struct {
			uint64_t caller, frame;
		} stack;
		struct log_wait wait;
		struct {
			uint64_t thread, stack, region;
		} site;
		struct {
			struct log_heap log;
			struct cursor uses; // for sonde_decode_heap_use
		} heap;
		struct {
			uint64_t time, stack, weight, state, wait, region, unsure[2], other_counts[LOG_MOST_EVENTS - 1];
		} sample;
		struct {
			uint64_t time, count, values[TOTAL_COUNT];
		} totals;
		struct {
			uint64_t time;
			struct cursor bytes;
		} events; // for writer/events/decoder.h
	};
};

// Zero all but `loss`.
struct sonde_decoder {
	struct log_loss *loss;
	bool is_lost;         // bytes were skipped since the last good header
	bool has_another_log; // which is not decoded, since its ids would mix with this log's
	uint64_t next_chunk, event_count;
	ZSTD_DCtx *zstd;
	bytes_t raw;
	struct cursor records;       // what is left of this chunk
	uint64_t time, frame, stack; // what the deltas in this chunk are relative to
};

// A header that is cut short is a loss, not a failure.
bool sonde_decode_header(struct input *input, struct log_loss *loss, struct error *error);
// Moves on to the next good chunk. Gives false if the input has no whole one yet.
bool sonde_decode_chunk(struct sonde_decoder *decoder, struct input *input);
// Gives false at the end of the chunk, or at a damaged record.
bool sonde_decode_record(struct sonde_decoder *decoder, struct sonde_record *record);
// Gives false after the last.
bool sonde_decode_heap_use(struct sonde_record *record, struct log_heap_use *use);
void sonde_decoder_free(struct sonde_decoder *decoder);
