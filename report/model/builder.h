// Collects what a reader finds, in any order and under the log's own ids, and then makes a profile of it.
// Whatever is used but never defined shows as [damaged].
#pragma once

#include "base/containers/map.h"
#include "report/model/profile.h"

struct raw_function {
	const char *name; // NULL until defined
	uint32_t module;
	enum function_kind kind;
	uint32_t resolved;
	uint32_t start_line, file;
};

struct raw_place {
	uint32_t function;
	struct source_line line;
};

struct raw_frame {
	uint32_t function, module;
	uint64_t address;
	bool may_repeat_caller;            // it is left out if it turns out to be in its caller's function
	uint32_t first_place, place_count; // its own function's, and then those of the inlined ones
	uint32_t resolved; // the outermost of its frames in the profile; the inlined ones follow that
	uint32_t code;
};

struct raw_stack {
	uint32_t caller, frame; // frame is 0 until defined
	uint32_t node, resolved;
};

struct raw_region {
	const char *name; // NULL until defined
	uint32_t outer, resolved;
	uint64_t count, elapsed;
};

enum id_table {
	IDS_OF_MODULES,
	IDS_OF_FUNCTIONS,
	IDS_OF_FRAMES,
	IDS_OF_CODES,
	IDS_OF_STACKS,
	IDS_OF_WAITS,
	IDS_OF_REGIONS,
	IDS_OF_PROCESSES,
	IDS_OF_THREADS,
	ID_TABLES
};

// Each table is indexed from 1. Index 0 means none.
struct builder {
	struct profile *profile;
	struct reading reading;
	ARRAY(struct raw_function) functions;
	ARRAY(struct raw_frame) frames;
	ARRAY(struct raw_place) places; // from 0
	ARRAY(struct raw_stack) stacks;
	ARRAY(struct log_wait) waits;
	ARRAY(struct raw_region) regions;
	ARRAY(uint32_t) by_small_id[ID_TABLES];
	struct map by_other_id, stacks_by_frame, rows;
	struct map last_samples; // by row
	uint64_t id_count, code_size;
};

void builder_init(struct builder *builder);
// Frees the builder.
struct profile *builder_finish(struct builder *builder);
// For a builder that keeps samples and goes on: forgets those before that time, and gives a profile of the
// rest. That borrows the builder's texts, so free it first.
struct profile *builder_since(struct builder *builder, uint64_t time);
bool builder_is_too_large(const struct builder *builder);

// The index for an id, made on first use. `variant` tells apart ids that a reader draws from several ranges.
uint32_t builder_module(struct builder *builder, uint64_t id);
uint32_t builder_function(struct builder *builder, uint64_t id, uint32_t variant);
uint32_t builder_frame(struct builder *builder, uint64_t id, uint32_t variant);
uint32_t builder_code(struct builder *builder, uint64_t id);
uint32_t builder_stack(struct builder *builder, uint64_t id);
uint32_t builder_wait(struct builder *builder, uint64_t id);
uint32_t builder_region(struct builder *builder, uint64_t id);
uint32_t builder_process(struct builder *builder, uint64_t id);
uint32_t builder_thread(struct builder *builder, uint64_t id);
// For a log that gives its stacks no ids.
uint32_t builder_stack_with(struct builder *builder, uint32_t caller, uint32_t frame);

void builder_define_wait(struct builder *builder, uint64_t id, struct log_wait wait);
void builder_set_sampling(struct builder *builder, uint64_t mode, uint64_t period);
void builder_add_event(struct builder *builder, const char *name);
// Has the CPU fetch the rows of these samples. One at a time, a large log is read at the speed of cache misses.
void builder_prefetch(const struct builder *builder, const struct row *samples, size_t count);
// In `sample`, `node` is the index of a stack. That, `wait` and `region` are indexes in the builder's tables.
// Gives the profile's sample, if it has kept one.
struct sample *builder_add(struct builder *builder, const struct row *sample, uint64_t time);

// resolve.c. Gives the profile its functions, nodes, frames, stacks and waits, and points its rows at those.
void resolve_profile(struct builder *builder, struct profile *profile);
