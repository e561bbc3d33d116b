// The innermost frames of a wait are always the same few of libc and the runtime. These find the program's own.
#pragma once

#include "report/model/profile.h"

enum { CALLERS_SHOWN = 4 };

// How much a frame says about the program.
enum code_rank { RANK_SYSTEM, RANK_NATIVE_LIBRARY, RANK_NATIVE, RANK_MANAGED_LIBRARY, RANK_MANAGED };

// For each node: the innermost one of its stack that has the highest rank.
struct own_code {
	const struct profile *profile;
	uint8_t *ranks; // by function
	uint32_t *nearest;
};

struct own_code own_code_of(const struct profile *profile);
void own_code_free(struct own_code *code);
enum code_rank own_code_rank(const struct own_code *code, uint32_t node);

struct callers {
	uint32_t functions[CALLERS_SHOWN]; // innermost first; 0 after the last
};

struct callers own_code_callers(const struct own_code *code, uint32_t node);
// As in a goroutine that the runtime keeps for itself, or a thread that has no goroutine to run.
bool own_code_is_only_go_runtime(const struct own_code *code, uint32_t node);
