// Coverage files, merged: runs and generic instances are summed by assembly, method and offset. Every name is
// safe to print.
#pragma once

#include <stdio.h>

#include "base/containers/map.h"
#include "base/error.h"

struct covered_statement {
	uint64_t offset, count;
	uint32_t line;
};

struct covered_method {
	uint32_t assembly;
	char *class, *name, *file;                  // the file is "" without symbols
	ARRAY(struct covered_statement) statements; // by offset
};

struct covered_assembly {
	char *name, *guid;
	char *first_seen_in;
	bool has_source, is_shown;
};

struct coverage {
	ARRAY(struct covered_assembly) assemblies;
	ARRAY(struct covered_method) methods;
	struct map assembly_index, method_index;
	size_t size; // roughly, in bytes
};

// read.c. The path "-" is stdin.
bool coverage_read(struct coverage *coverage, const char *path, struct error *error);
void coverage_free(struct coverage *coverage);

// groups.c
struct coverage_count {
	uint64_t run, all;
};

struct covered_line {
	uint64_t number, count;
};

// A line has run as often as its busiest statement.
typedef ARRAY(struct covered_line) covered_lines_t;

enum grouping { BY_ASSEMBLY, BY_CLASS, BY_FILE, BY_CLASS_AND_FILE, BY_NOTHING };

struct group {
	const char *assembly, *name;
	ARRAY(const struct covered_method *) methods; // those that have statements
	struct coverage_count statements, called, lines;
};

typedef ARRAY(struct group) groups_t;

// The methods of the assemblies that are shown, in order of assembly and name.
groups_t coverage_groups(const struct coverage *coverage, enum grouping grouping);
void groups_free(groups_t *groups);
covered_lines_t lines_of_methods(const struct covered_method *const *methods, size_t count);
uint64_t method_calls(const struct covered_method *method);

// formats.c
void coverage_print_text(const struct coverage *coverage, FILE *out);
void coverage_print_json(const struct coverage *coverage, FILE *out);
void coverage_print_lcov(const struct coverage *coverage, FILE *out);
void coverage_print_cobertura(const struct coverage *coverage, FILE *out);
