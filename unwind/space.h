// Which code lies at which address in one process, as of now. The owner applies changes and samples in the
// order in which they happened. Generated code may lie within a module, as Mono's AOT methods do, and then
// wins.
#pragma once

#include "unwind/code.h"

enum layer { LAYER_GENERATED, LAYER_MODULES, LAYER_COUNT };

struct code_range {
	uint64_t start, end;
	uint64_t bias; // an address less this is an offset in the code
	struct code *code;
};

// A zeroed one is empty.
struct space {
	void *trees[LAYER_COUNT];
	uint64_t version; // changes whenever an address may have changed its meaning
	uint64_t modules_added;
	bool has_i386_code;
};

// Replaces whatever overlaps it, except that generated code leaves modules alone. Retains the code.
void space_add(struct space *space, const struct code_range *range);
void space_remove(struct space *space, enum layer layer, uint64_t start, uint64_t end);
// Valid until the space changes. NULL if nothing is there.
const struct code_range *space_find(const struct space *space, uint64_t address);
// Where the function around an address starts, or 0.
uint64_t space_function_at(const struct space *space, uint64_t address);
// How far FP is above SP at a PC, or UNKNOWN_DISTANCE.
int64_t space_sp_to_fp(const struct space *space, uint64_t pc, bool is_return_address);
bool space_has_generated(const struct space *space, uint64_t start, uint64_t end);
void space_each_module(const struct space *space, void (*visit)(const struct code_range *, void *),
                       void *context);
void space_copy(struct space *to, const struct space *from);
void space_clear(struct space *space);
