// One function's source lines and instructions, each with its weight.
#pragma once

#include "report/model/profile.h"
#include "report/text/json.h"
#include "report/text/source_file.h"
#include "report/text/terminal.h"

// A line's self weight leaves out what was inlined there, and an instruction's does not. The total of either
// includes what it called, and counts a recursive stack once.
struct own_weight {
	uint64_t self, total;
};

struct annotated_line {
	uint32_t number;
	const char *text; // NULL unless its file is the same
	struct own_weight weight;
};

struct annotated_file {
	const char *path;
	struct source_file source;
	ARRAY(struct annotated_line) lines; // in order, with gaps
};

struct file_line {
	const char *path; // NULL if unknown
	uint32_t number;
};

// What a run of instructions was compiled from.
struct origin {
	struct file_line own, innermost; // in the function itself, and in the last one that was inlined there
	ARRAY(const char *) inlined;     // outermost first
};

struct instruction {
	uint64_t address;
	char *text;
	const struct origin *origin;
	struct own_weight weight;
	uint64_t target;    // of a jump
	const char *callee; // for a call through a pointer, the function that took most of its time, or NULL
	uint8_t size;
	bool is_jump, is_jump_target, is_indirect_call;
};

struct annotated_code {
	const char *architecture;
	uint32_t host; // the function that was compiled; another if this one was inlined into it
	uint64_t address;
	struct own_weight weight;
	ARRAY(struct instruction) instructions; // in order; in another host, only this function's
};

struct annotation {
	const struct profile *profile;
	uint32_t function;
	uint64_t all; // the weight of the profile
	struct own_weight weight, without_line;
	ARRAY(char *) notes;
	ARRAY(struct annotated_file) files;
	ARRAY(struct annotated_code) codes; // heaviest first
	ARRAY(struct origin *) origins;
	struct map texts; // printable copies, by the address of the original
};

struct annotation annotate(const struct profile *profile, const struct filter *filter, uint32_t function);
void annotation_free(struct annotation *annotation);

// docs/annotate.md lists its fields. The filter may be NULL. It takes one pass over the profile's stacks.
json_t *json_of_annotation(const struct profile *profile, uint32_t function, const struct filter *filter);
// Unless it `shows_all`, it leaves out the stretches that have next to no weight.
void print_annotation(FILE *out, const struct terminal *terminal, const struct annotation *annotation,
                      bool shows_all);
