// The names of an assembly's methods, from its tables (ECMA-335, partition II).
#pragma once

#include "base/containers/bytes.h"
#include "base/containers/cursor.h"

enum {
	TABLE_TYPE_REF = 1,
	TABLE_TYPE = 2,
	TABLE_METHOD = 6,
	TABLE_ASSEMBLY = 0x20,
	TABLE_ASSEMBLY_REF = 0x23,
	TABLE_NESTING = 0x29,
	TABLE_COUNT
};

struct metadata {
	struct cursor strings, blobs, guids, tables[TABLE_COUNT];
	uint32_t row_counts[64];
	uint8_t wide_heaps;
};

// tables.c. The bytes must outlive it. What is out of bounds reads as 0 or as empty.
bool metadata_open(struct metadata *metadata, struct cursor bytes);
// Rows count from 1.
uint32_t metadata_cell(const struct metadata *metadata, unsigned table, uint32_t row, unsigned column);
// A number of 1, 2 or 4 bytes, as signatures have them.
uint32_t metadata_number(struct cursor *bytes);

// signatures.c
// As .NET's perf map spells it, but without the arguments of a generic type. A `row` of 0 gives a name for any
// method of the assembly. The caller frees it.
char *metadata_method_name(const struct metadata *metadata, uint32_t row);
// Passes the signature of a precompiled generic method, and gives its row. That is 0 if the method is another
// assembly's. Fails at anything unknown.
bool metadata_read_instance(const struct metadata *metadata, struct cursor *signature, uint32_t *row);
