// A piece of code that processes can map: an ELF image, or one function that a runtime generated.
// Offsets are an image's own addresses, or count from the start of generated code.
#pragma once

#include "base/containers/map.h"
#include "unwind/arch/instructions.h"
#include "unwind/jit/generated.h"
#include "unwind/symbols/debug_info.h"

// Where generated code that came without its bytes can be read. `read` returns how many it got.
struct code_source {
	size_t (*read)(int pid, uint64_t address, void *bytes, size_t size);
	int pid;
	uint64_t address;
};

struct code {
	unsigned references;
	uint32_t serial; // never 0, and never used twice
	ARRAY(struct rule) rules;
	struct map rule_index, shapes, layouts;
	struct map i386_rows;
	struct debug_info *debug_info;
	bool has_tried_debug_info;
	struct image *image; // NULL for generated code, which has the fields below
	char *name;
	uint64_t method;
	bool is_stub;
	enum frame_style style;
	const struct runtime_unwinder *runtime;
	unsigned pushed;         // bytes above the return address on entry
	size_t size, known_size; // `known_size` is the length of `bytes`
	uint8_t *bytes;
	struct code_source source;
	uint8_t *source_map;
	size_t source_map_size;
	bool has_sought_sources; // the files in that map
	struct unwind_row *rows;
	size_t row_count;
};

// A new code has one reference. code_from_image takes over the image; code_from_generated copies its argument.
struct code *code_from_image(struct image *image);
struct code *code_from_generated(const struct generated_code *generated);
struct code *code_retain(struct code *code);
void code_release(struct code *code);

// A return address is one past its call, which may be the end of the function, so its rule is that of the byte
// before.
struct rule code_rule(struct code *code, uint64_t offset, bool is_return_address);
// Three ways to a rule without CFI. None is cached.
struct rule code_rule_by_rows(const struct code *code, uint64_t offset);
struct rule code_rule_by_decoding(struct code *code, uint64_t offset, bool is_return_address);
struct rule code_rule_by_style(struct code *code, enum frame_style style, uint64_t offset,
                               bool is_return_address);
// Fills in `bytes` of generated code. Most code is never sampled, so they are not read until needed.
void code_fetch_bytes(struct code *code);
// How far FP is above SP, or UNKNOWN_DISTANCE.
int64_t code_sp_to_fp(struct code *code, uint64_t offset, bool is_return_address);
bool code_function_start(struct code *code, uint64_t offset, uint64_t *start);
enum call_kind code_call_before(struct code *code, uint64_t offset, int64_t *displacement);

struct code_name {
	char *text; // the caller frees it
	uint32_t size;
	bool is_managed, is_stub, lacks_symbol;
	uint64_t start; // of the function
};

// Code without a symbol is MODULE+0xOFFSET of its function's start.
struct code_name code_name(struct code *code, uint64_t offset);
// NULL for generated code, and for a file that cannot be read. It lives as long as the code.
struct debug_info *code_debug_info(struct code *code, bool may_download);

struct name_key {
	uint64_t start;
	bool has_symbol;
};

// Offsets in one code that have the same key get the same name, and the key costs far less. Gives false for an
// offset that has none.
bool code_name_key(struct code *code, uint64_t offset, struct name_key *key);
