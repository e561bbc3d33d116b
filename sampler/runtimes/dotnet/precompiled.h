// The methods of ReadyToRun assemblies, which .NET's perf map leaves out.
#pragma once

#include "sampler/pipeline/state.h"

// A zeroed one knows of none.
struct precompiled {
	ARRAY(struct assembly *) assemblies;
	uint64_t next_search;
};

// Adds the function around an address to the space.
bool precompiled_load_code(struct precompiled *all, struct process *process, uint64_t address);
void precompiled_free(struct precompiled *all);
