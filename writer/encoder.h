// What log.c shares with the encoder of each dialect.
#pragma once

#include "base/containers/array.h"
#include "base/containers/map.h"
#include "writer/events/buffer.h"
#include "writer/log.h"

// How often a definition has been written, and in which flush last. Encoders keep this up to date.
struct written {
	uint32_t times : 2;
	uint32_t flush : 30;
};

struct module_entry {
	struct written written;
	char *path, *build_id;
	struct log_text text;
};

// How .mlpd shows a function.
struct lowered_method {
	uint64_t id, address;
};

struct function_entry {
	struct written written;
	uint32_t module, size;
	enum function_kind kind;
	char *name;
	struct lowered_method lowered;
	uint32_t file, start_line;
};

struct frame_entry {
	struct written written;
	uint32_t module, function, place_count, code;
	uint64_t address;
	struct log_place *places;
};

struct stack_entry {
	struct written written;
	uint32_t caller, frame;
};

struct wait_entry {
	struct written written;
	struct log_wait wait;
};

#define TABLE(type) \
	struct { \
		ARRAY(type) entries; \
		struct map ids; \
		uint32_t forgotten; /* how many ids came before the first entry's */ \
	}

#define table_entry(table, id) (&(table)->entries.items[(id) - (table)->forgotten - 1])

struct encoder {
	void (*begin)(struct log *, const struct log_info *);
	void (*info)(struct log *, const struct log_info *);
	void (*process)(struct log *, const struct log_process *);
	void (*title)(struct log *, uint32_t process, const char *title, uint64_t weight); // may be NULL
	void (*thread)(struct log *, const struct log_thread *);
	void (*thread_end)(struct log *, const struct log_thread *, uint64_t time);
	void (*region)(struct log *, const struct log_region *); // may be NULL
	void (*note)(struct log *, const char *text);
	void (*frame_named)(struct log *, uint32_t frame);
	// These three may be NULL.
	void (*code)(struct log *, uint32_t id, const struct log_code *);
	void (*code_target)(struct log *, uint32_t id, uint64_t address, const char *name);
	void (*code_lines)(struct log *, uint32_t id, const uint8_t *map, size_t size, const uint32_t *files,
	                   size_t file_count);
	void (*sample)(struct log *, const struct log_sample *);
	void (*open_wait)(struct log *, const struct log_sample *);
	void (*heap_site)(struct log *, uint32_t id, uint32_t thread, uint32_t stack,
	                  uint32_t region);                                               // may be NULL
	void (*heap)(struct log *, const struct log_heap *, const struct log_heap_use *); // may be NULL
	void (*method)(struct log *, struct runtime_event *definition);                   // may be NULL
	void (*events)(struct log *, struct event_buffer *);                              // takes its payload
	void (*sync)(struct log *, enum sync_kind, uint64_t time);                        // may be NULL
	void (*flush)(struct log *, uint64_t now, const uint64_t totals[TOTAL_COUNT], bool last);
	void (*release)(struct log *);
};

struct log {
	const struct encoder *encoder;
	void *state; // the encoder's own
	struct output *output;
	uint64_t start, period;
	size_t event_count;
	TABLE(struct module_entry) modules;
	TABLE(struct function_entry) functions;
	TABLE(struct frame_entry) frames;
	TABLE(struct stack_entry) stacks;
	TABLE(struct wait_entry) waits;
	uint32_t last_heap_site;
	struct map notes;
	struct event_buffer definitions, events;
	uint64_t synced_until; // no later event is dated before this
};

// Dates it at the last sync point, so that it comes before its uses in time as well.
void log_put_definition(struct log *log, const struct runtime_event *event);

extern const struct encoder sonde_encoder, mlpd_encoder;
