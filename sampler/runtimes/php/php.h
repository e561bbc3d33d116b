// PHP's Zend Engine, read from outside.
#pragma once

#include "sampler/pipeline/state.h"

// Offsets in bytes, and constants. scripts/php-layouts says what each is.
struct php_layout {
	char build_id[24]; // extensions are compiled for it, so the layout never changes under it
	uint32_t minor;
	uint32_t top_frame, previous, function, instruction, call_flags, entry_flag, closure_call_flag;
	uint32_t internal_type, flags, closure_flag, name, scope, instructions, instruction_count, file, last_line;
	uint32_t instruction_size, line, class_name, text_type, string_type, text_length, text;
};

struct php_function {
	uint32_t id;
	bool is_internal;
	uint64_t instructions, identity, first_seen, checked_at;
	ARRAY(uint32_t) lines; // of each instruction
};

// The state of one process.
struct php {
	const struct php_layout *layout;
	uint32_t serial; // of the interpreter's code
	bool has_jit;
	struct map internals;         // ids of functions written in C, by address
	struct map functions;         // struct php_function, by identity and address
	struct php_function internal; // the latest
	uint64_t now;                 // as of the frames being named
	struct map sampled_lines;     // the latest of each function, by its id
};

// detect.c
bool php_detect(void **state, struct process *process, const struct code_range *module,
                struct script_recipe *recipe);

// functions.c
// NULL if it cannot be read. The result lasts until the next call. With `is_doubted`, it is read anew.
const struct php_function *php_function_of(struct php *php, struct thread *thread,
                                           const struct captured_frame *frame, uint64_t identity,
                                           bool is_doubted);
void php_free_functions(struct php *php);

// The file's name and the range of lines follow each other, and every closure of one function has the same.
static inline uint32_t php_identity_size(const struct php_layout *layout)
{
	return layout->last_line + (uint32_t)sizeof(uint32_t) - layout->file;
}
