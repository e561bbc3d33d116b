// CPython, read from outside.
#pragma once

#include "base/containers/cursor.h"
#include "sampler/pipeline/state.h"

// Offsets in bytes, unless they are named otherwise. scripts/python-layouts says what each is.
struct python_layout {
	uint16_t minor;
	bool is_free_threaded;
	uint16_t interpreters, main_after_interpreters, threads;
	uint16_t next_thread, thread_handle, top_frame, top_frame_in_cframe;
	uint16_t previous, code, instruction, entry_mark, least_entry_mark;
	uint16_t type, size;
	uint16_t file, name, lines, first_line, bytecode, first_traceable, bytecode_copies;
	uint16_t bytes_data, text_length, text_state, text_kind_bit, text_compact_bit, text_ascii_bit, ascii_data,
	    compact_data;
	struct {
		uint16_t interpreters, threads, thread_handle, top_frame, instruction, bytecode;
	} listed;
};

// The state of one process.
struct python {
	struct python_layout layout;
	uint64_t runtime, code_type, text_type; // the addresses of _PyRuntime, PyCode_Type and PyUnicode_Type
	uint32_t serial;                        // of the interpreter's code
	uint64_t evaluator_size;                // of its native frame, once one has been seen
	uint64_t now;                           // as of the frames being named
	struct map codes;                       // struct python_code, by address
	struct map frame_kinds;                 // by place
};

// detect.c
bool python_detect(void **state, struct process *process, const struct code_range *module,
                   struct script_recipe *recipe);

// objects.c
// As UTF-8. Gives NULL unless it is a string. The caller frees it.
char *python_read_text(const struct python *python, const struct thread *thread, uint64_t address);
bool python_read_bytes(const struct python *python, const struct thread *thread, uint64_t address,
                       bytes_t *bytes);

// codes.c
struct line_start {
	uint64_t offset; // in the bytecode
	uint32_t line;   // 0 for none
};

typedef ARRAY(struct line_start) line_starts_t;

struct python_code {
	uint64_t identity, first_seen, checked_at;
	uint32_t function;
	uint64_t bytecode, size, first_traceable; // the last two in bytes
	uint64_t bytecode_copy;                   // the latest of those that threads have of their own
	line_starts_t lines;
};

// NULL if there is no code object, or by now another than that of the identity, which may be 0.
struct python_code *python_code_at(struct python *python, struct thread *thread, uint64_t address,
                                   uint64_t identity);
// Gives the offset of an instruction in whichever copy of the bytecode it is, or the size if in none.
uint64_t python_find_instruction(const struct python *python, const struct thread *thread, uint64_t address,
                                 struct python_code *code, uint64_t instruction);
void python_free_codes(struct python *python);

// lines.c
void python_decode_lines(unsigned minor, struct cursor table, uint32_t first_line, line_starts_t *lines);

// gil.c
bool python_explain_wait(void **state, const struct blocked_thread *blocked, struct wait_cause *cause);
