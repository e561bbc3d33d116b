// Where Mono keeps its compiled methods. It exports no offsets, so versions.c lists them.
#pragma once

#include "base/containers/bytes.h"

struct mono_layout {
	const char *version; // how it starts
	uint32_t domain_table, table_count, table_chunks, chunk_count, chunk_end, chunk_items;
	uint32_t info_start, info_size;
	uint32_t method_class, method_signature, method_name;
	uint32_t method_wrapper; // in bits, as is `type_is_reference`
	uint32_t class_name, class_namespace, class_outer, class_type;
	uint32_t signature_count, signature_parameters;
	uint32_t type_kind, type_is_reference, parameter_name;
};

// Ends with one that has no version.
extern const struct mono_layout mono_versions[];

enum { WRAPPER_BITS = 5 };

// A Mono that runs without sonde's module.
struct mono_runtime {
	int pid;
	const struct mono_layout *layout;
	char wrapper_kinds[512]; // their names in order, each ending with NUL
};

// names.c. What cannot be read is 0.
uint64_t mono_number(const struct mono_runtime *mono, uint64_t address, size_t size);
// As Mono spells it, but without the type arguments of a generic method. NULL on failure. The caller frees it.
char *mono_method_name(const struct mono_runtime *mono, uint64_t method);
