// What the files of the coverage profiler share.
#pragma once

#include "base/containers/map.h"
#include "runtime-hooks/mono/coverage/filter.h"
#include "runtime-hooks/mono/final_output.h"

struct statement {
	uint64_t offset, count;
	uint32_t line, column;
};

struct statements {
	ARRAY(struct statement) list; // by offset
	char *file;
};

struct instrumented {
	MonoMethod *method;
	bool is_compiled;
	struct statements earlier; // Mono starts again from 0 whenever a domain compiles the method
};

struct coverage {
	MonoProfilerHandle handle;
	struct filter filter;
	ARRAY(MonoAssembly *) assemblies;
	ARRAY(struct instrumented) methods;
	struct map method_index;
};

// inlining.c
void inlining_turn_off(void);
bool inlining_would_consider(MonoMethod *method);

// statements.c. Adds the method's present counts.
void statements_add(struct statements *statements, MonoProfilerHandle handle, MonoMethod *method);
void statements_merge(struct statements *to, const struct statements *from);
void statements_free(struct statements *statements);

// xml.c
bytes_t coverage_to_xml(const struct coverage *coverage);
