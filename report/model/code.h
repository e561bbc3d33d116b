// The machine code of one function, or of one compilation by a JIT, as a log has kept it.
#pragma once

#include "base/containers/bytes.h"
#include "base/containers/map.h"
#include "writer/vocabulary.h"

// Nothing in it has been checked, and its texts are not yet safe to print.
struct profile_code {
	uint64_t machine, start, address; // as in struct log_code
	struct text_key key;              // equal for the same bytes at the same address
	bytes_t bytes;                    // empty if the log does not have them
	bytes_t targets;                  // each an address in ULEB128, and a name that ends with NUL
	bytes_t source_map;               // see unwind/jit/source_map.h
};

void profile_code_define(struct profile_code *code, const struct log_code *logged);
// Takes from another copy of the same code whatever this one lacks.
void profile_code_complete(struct profile_code *code, struct profile_code *copy);
size_t profile_code_size(const struct profile_code *code);
void profile_code_free(struct profile_code *code);
