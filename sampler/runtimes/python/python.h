// CPython, read from outside.
#pragma once

#include <stddef.h>

#include "base/containers/cursor.h"
#include "sampler/pipeline/state.h"

// Offsets in bytes, unless they are named otherwise. scripts/python-layouts says what each is.
struct python_layout {
	uint16_t minor;
	bool is_free_threaded;
	uint16_t interpreters, main_after_interpreters, threads;
	uint16_t next_thread, thread_handle, top_frame, top_frame_in_cframe, thread_size;
	uint16_t previous, code, instruction, entry_mark, least_entry_mark;
	uint16_t type, size;
	uint16_t file, name, lines, first_line, bytecode, first_traceable, bytecode_copies;
	uint16_t bytes_data, text_length, text_state, text_kind_bit, text_compact_bit, text_ascii_bit, ascii_data,
	    compact_data;
	uint16_t modules, module_dict, list_items, set_mask, set_table, referent;
	struct {
		uint16_t place, size, holder, is_locked;
	} gil;
	struct {
		uint16_t name, base, flags, object_size, dict_offset, shared_keys, managed_dict_flag,
		    inline_values_flag;
	} class;
	struct {
		uint16_t before_object, values_before_object, used, keys, values, first_value;
		uint16_t index_size, kind, kind_with_hashes, entry_count, index; // in its keys
	} dict;
	struct {
		uint16_t frame, state, locals, stack, stack_top, above_awaited, wrapped;
		int16_t suspended, executing; // states
	} coroutine;
	struct {
		uint16_t coroutine, future, list, node;
	} task;
	struct {
		uint16_t interpreters, threads, thread_handle, top_frame, instruction, bytecode, modules, gil,
		    thread_size;
	} listed;
};

// Copies of the pages that have been read since python_view_begin.
struct python_view {
	struct python *python;
	struct thread *thread;
	size_t page_count;
	uint64_t *addresses;
	uint8_t *pages;
};

// A module that the program may import at any time.
struct python_module {
	uint64_t globals;                      // its dict, or 0
	uint64_t modules_seen, modules_before; // how many there were
	uint64_t search_due;
};

// The state of one process.
struct python {
	struct python_layout layout;
	uint64_t runtime, code_type, text_type; // the addresses of _PyRuntime, PyCode_Type and PyUnicode_Type
	uint32_t serial;                        // of the interpreter's code
	uint64_t evaluator_size;                // of its native frame, once one has been seen
	uint64_t now;                           // as of the frames being named
	struct map codes;                       // struct python_code, by address
	struct map object_kinds;                // by type
	struct map key_positions;               // by a dict's keys and a name
	struct python_view view;
	struct python_module threading, asyncio;
	struct python_tasks *tasks;
	uint64_t tasks_due;
	uint64_t gil; // its address, once that is known
};

// detect.c
bool python_detect(void **state, struct process *process, const struct code_range *module,
                   struct script_recipe *recipe);

// frames.c
// Of a frame that is not running. With an instruction of 0, it has no line. Gives 0 if they make no sense.
uint64_t python_place_of(struct python *python, struct thread *thread, uint64_t code, uint64_t instruction);

// view.c. What cannot be read is 0.
enum python_kind {
	KIND_OTHER = 1,
	KIND_DICT,
	KIND_LIST,
	KIND_SET,
	KIND_MODULE,
	KIND_WEAK_REFERENCE,
	KIND_FOREIGN_THREAD,
	KIND_COROUTINE, // or an asynchronous generator
	KIND_GENERATOR,
	KIND_WRAPPER, // of a coroutine
	KIND_TASK,
	KIND_GATHERING,
};

// Forgets the copies. `page_count` has to be the same each time.
struct python_view *python_view_begin(struct python_view *view, struct python *python, struct thread *thread,
                                      size_t page_count);
// Begins the process's own small view again.
struct python_view *python_fresh_view(struct python *python, struct thread *thread);
void python_view_free(struct python_view *view);
// `size` is at most 8, and the number is aligned to it.
uint64_t python_number(struct python_view *view, uint64_t address, size_t size);
uint64_t python_word(struct python_view *view, uint64_t address);
// Compares all of `text` but its NUL.
bool python_has_text(struct python_view *view, uint64_t address, const char *text);
enum python_kind python_kind_of(struct python_view *view, uint64_t object);
uint64_t python_main_interpreter(struct python_view *view);
// One through which to read the process's memory, or NULL.
struct thread *python_any_thread(struct process *process);

// containers.c. Each gives 0 or nothing for an object of another type. A `name` has to be a constant.
typedef ARRAY(uint64_t) python_objects_t;

uint64_t python_dict_item(struct python_view *view, uint64_t dict, const char *name);
// For a key that is a positive integer below 2^61.
uint64_t python_dict_item_at(struct python_view *view, uint64_t dict, uint64_t number);
// Only those that the object has itself.
uint64_t python_attribute(struct python_view *view, uint64_t object, const char *name);
uint64_t python_module_globals(struct python_view *view, struct python_module *module, const char *name);
// Adds those of a list or a set, until there are `most`.
void python_add_members(struct python_view *view, uint64_t container, python_objects_t *members, size_t most);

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
struct thread *python_find_gil_holder(void *state, struct process *process);
bool python_explain_wait(void **state, const struct blocked_thread *blocked, struct wait_cause *cause);

// thread_names.c
bool python_name_thread(void **state, struct thread *thread);

// coroutines.c
enum { MOST_AWAITING_CALLS = 64 };

// Where a task is at one moment. It has no padding, so that two can be compared as bytes.
struct await_chain {
	uint64_t count;      // 0 if the task has ended, or is none
	uint64_t is_running; // then the chain has only the outermost call
	uint64_t future;     // that it waits for, or 0
	uint64_t argument;   // the first of the innermost call
	struct awaiting_call {
		uint64_t code, instruction;
	} calls[MOST_AWAITING_CALLS]; // outermost first
};

static inline size_t await_chain_size(const struct await_chain *chain)
{
	return offsetof(struct await_chain, calls) + chain->count * sizeof *chain->calls;
}

void python_read_chain(struct python_view *view, uint64_t task, struct await_chain *chain);
// Adds what may be tasks that the chain waits for. `function` is the name of its innermost.
void python_add_awaited(struct python_view *view, const struct await_chain *chain, const char *function,
                        python_objects_t *awaited, size_t most);

// tasks.c
void python_list_tasks(void **state, struct process *process, async_tasks_t *list);
void python_free_tasks(struct python_tasks *tasks);
