// Frames of native code that has no CFI, as in hand-written assembly and in musl.
#pragma once

#include "unwind/runtime.h"

// Not cached. It may be RULE_TRACED.
struct rule no_cfi_rule(struct code *code, uint64_t offset, bool is_return_address);

// Steps out of a frame with RULE_TRACED, if a call precedes the return address that this finds. Returns false
// if the walk has ended.
bool no_cfi_step(struct walker *walker);

// For code that neither a symbol nor an FDE covers.
bool no_cfi_function_start(struct code *code, uint64_t offset, uint64_t *start);
