// What is known of V8 in one process. An object goes by its tagged pointer, which is its address plus 1.
#pragma once

#include "sampler/pipeline/state.h"
#include "sampler/runtimes/v8/layout.h"

// Machine code or bytecode, and what it belongs to. The collector moves and frees both, so this holds only for
// the samples from `known_since` to `checked_at`.
struct site {
	uint64_t owner;    // a SharedFunctionInfo; for baseline code, its bytecode
	uint64_t identity; // of the owner, since another may get its address
	uint64_t known_since, checked_at;
};

struct v8 {
	struct process *process;
	struct v8_layout layout;
	uint64_t interpreter_place, interpreter_size; // of the builtin that every interpreted frame is in
	bool finds_code;                              // no file of the process lists it
	uint64_t walk_began;
	struct map types;     // by map, plus 1
	struct map bytecodes; // sites, by BytecodeArray
	struct map code;      // by the serial of the code in the space
	struct map functions; // the identity of the one that is in the space, by SharedFunctionInfo
	struct map lines;     // by script and its id
	struct map misses;    // when a page was found to have no code of V8's
	struct map listed;    // when a script's functions were last listed
	uint64_t next_listing;
	size_t line_count;
};

// objects.c. What cannot be read is 0.
uint64_t v8_word(const struct v8 *v8, uint64_t object, int64_t offset);
// 0 unless the field holds an object of that type.
uint64_t v8_object(struct v8 *v8, uint64_t object, int64_t offset, int64_t type);
// Both give -1 for what is none.
int64_t v8_type(struct v8 *v8, uint64_t object);
int64_t v8_type_in_map(struct v8 *v8, uint64_t map);
bool v8_is_string(struct v8 *v8, uint64_t object);
typedef ARRAY(uint16_t) utf16_t;
// Appends at most that many units of a string.
bool v8_read_string(struct v8 *v8, uint64_t string, size_t most, utf16_t *text);

static inline bool v8_is_pointer(uint64_t word)
{
	return (word & 7) == 1 && word >> 16 && !(word >> 48);
}

static inline bool v8_is_small_integer(uint64_t word)
{
	return !(uint32_t)word;
}

static inline int32_t v8_small_integer(uint64_t word)
{
	return (int32_t)(word >> 32);
}

// functions.c. A function is a SharedFunctionInfo.
uint64_t v8_script_of(struct v8 *v8, uint64_t function);
// 0 unless it is a function that has been compiled.
uint64_t v8_identity_of(struct v8 *v8, uint64_t function);
// The function as one byte of code in the space, or NULL if it has another identity by now.
const struct code_range *v8_function_range(struct v8 *v8, uint64_t function, uint64_t identity);
void v8_functions_forget(struct v8 *v8);

// bytecode.c
// The site that held at `time`, or NULL. `closure` is the frame's own, or 0.
const struct site *v8_bytecode_site(struct v8 *v8, uint64_t bytecode, uint64_t closure, uint64_t time);
// Learns the bytecode of the function's whole script, unless that would take too much of the collector's time.
void v8_list_script(struct v8 *v8, uint64_t function);

// machine_code.c
enum code_kind { CODE_OPTIMIZED, CODE_BASELINE, CODE_REGEXP, CODE_WITHOUT_OWNER };

struct machine_code {
	struct site site;
	enum code_kind kind;
	uint64_t start, size;
};

// Adds the code around an address to the space.
bool v8_load_code(struct v8 *v8, uint64_t address);
// If other code is there now, this takes it out of the space, frees it and returns false.
bool v8_check_code(struct v8 *v8, uint32_t serial);
void v8_code_forget(struct v8 *v8);

// frames.c
bool v8_review_walk(struct v8 *v8, const struct observation *seen, struct walk *walk);
void v8_forget(struct v8 *v8);
