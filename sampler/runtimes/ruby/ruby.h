// CRuby, read from outside.
#pragma once

#include "sampler/pipeline/state.h"

// Offsets in bytes, unless they are named otherwise. scripts/ruby-layouts says what each is.
struct ruby_layout {
	const char *series; // how its versions begin
	uint32_t finish_flag, native_flag, kind_mask, dummy_kind;
	uint32_t iseq_mask, iseq_type;
	uint32_t type_mask, string_type, array_type, string_is_apart, array_is_embedded;
	uint16_t main_thread, previous_thread, native_thread, thread_handle, context;
	uint16_t context_owner, stack_start, stack_words, top_frame, jump_tag;
	uint16_t frame_size, iseq, pc, environment;
	uint16_t body, bytecode, bytecode_words, path, label, first_line;
	uint16_t entries, entry_count, entry_index, entry_size, entry_line;
	uint16_t string_pointer, string_length, string_embedded, array_pointer, array_embedded;
};

// The state of one process. Functions are known by their first address, which is 0 until it is found.
struct ruby {
	const struct ruby_layout *layout;
	uint32_t serial;      // of the interpreter's code
	uint64_t instruction; // an address in vm_exec_core
	uint64_t core, exec;  // vm_exec_core, and rb_vm_exec
	uint64_t now;         // as of the frames being named
	struct map iseqs;     // struct ruby_iseq, by address
	struct map functions; // by place
};

// detect.c
bool ruby_detect(void **state, struct process *process, const struct code_range *module,
                 struct script_recipe *recipe);
bool ruby_is_in(struct image *image);

// evaluator.c. These are operations of struct interpreter.
bool ruby_is_evaluator(void *state, struct process *process, const struct frame *frame, uint64_t size);
void ruby_trim_walk(void *state, const struct process *process, const script_frames_t *frames,
                    struct walk *walk);
bool ruby_is_at_instruction(void *state, const struct process *process, const struct observation *seen,
                            uint64_t instruction);

// yjit.c
extern struct fallback ruby_yjit_fallback;

// iseqs.c
struct ruby_line {
	uint64_t position; // in words of bytecode
	uint32_t line;
};

// An instruction sequence: the code of a method, block, class body or file.
struct ruby_iseq {
	uint64_t identity, first_seen, checked_at;
	uint32_t function, first_line;
	uint64_t bytecode, words;
	ARRAY(struct ruby_line) lines;
};

// NULL if there is none, or by now another than that of the identity, which may be 0. `pc` is a frame's.
const struct ruby_iseq *ruby_iseq_at(struct ruby *ruby, struct thread *thread, uint64_t address,
                                     uint64_t identity, uint64_t pc);
void ruby_free_iseqs(struct ruby *ruby);

// A frame's PC is past the instruction that it runs, so it may be at the very end.
static inline bool ruby_iseq_has(const struct ruby_iseq *iseq, uint64_t pc)
{
	return pc - iseq->bytecode <= iseq->words * sizeof(uint64_t);
}

// lines.c
void ruby_read_lines(const struct thread *thread, const struct ruby_layout *layout, const uint64_t *body,
                     struct ruby_iseq *iseq);
uint32_t ruby_line_at(const struct ruby_iseq *iseq, uint64_t pc);

// objects.c. These give NULL for any other kind of object. The caller frees the text.
char *ruby_read_string(const struct ruby_layout *layout, const struct thread *thread, uint64_t address);
char *ruby_read_path(const struct ruby_layout *layout, const struct thread *thread, uint64_t address);

static inline uint32_t ruby_int_at(const uint64_t *words, unsigned offset)
{
	return (uint32_t)(words[offset / 8] >> offset % 8 * 8);
}
