// The pieces of code in HotSpot's code cache: compiled methods, the interpreter and stubs.
#pragma once

#include "sampler/runtimes/jvm/vm/jvm.h"

typedef ARRAY(uint64_t) offsets_t;

struct blob {
	uint64_t block;       // its place in a code heap
	uint64_t identity;    // which no later blob in that place has
	uint64_t start, size; // of its code
	uint64_t frame_size;
	bool is_interpreter, is_method;
	uint64_t known_since; // other code was there until some time before, or 0
	uint64_t checked_at;  // it was still there
	offsets_t returns;    // those to which a callee is known to return, in order
	// A frame that is to be deoptimized returns to one of these, and keeps the real address above its SP.
	uint64_t deopt_handlers[2], saved_pc_offset;
};

// code_cache.c
void jvm_code_cache_start(struct jvm *jvm);
void jvm_code_cache_free(struct jvm *jvm);
bool jvm_is_in_code_cache(const struct jvm *jvm, uint64_t address);
// Adds the blob that is there now to the space, if there is one.
struct blob *jvm_load_blob(struct jvm *jvm, uint64_t address);
// NULL for code that the space has from elsewhere.
struct blob *jvm_blob_of_place(const struct jvm *jvm, uint64_t place);
bool jvm_blob_is_there(const struct jvm *jvm, const struct blob *blob);

// frames.c. As the review_walk of a runtime_reader.
bool jvm_review_walk(struct jvm *jvm, const struct observation *seen, struct walk *walk);

// scopes.c. The source map of a compiled method. It also lists the blob's `returns`.
bytes_t jvm_read_scopes(const struct jvm *jvm, const struct jvm_record *compiled, const bytes_t *code,
                        struct blob *blob);

// It lasts until the next one starts.
struct loop_part {
	uint64_t start;
	uint32_t loop; // a number that the parts of one loop share, or 0 for code in none
};

typedef ARRAY(struct loop_part) loop_parts_t;

// loops_x86_64.c. The innermost loops that poll for a safepoint at one of these offsets, which are in order.
loop_parts_t jvm_find_loops(const bytes_t *code, const offsets_t *points);
