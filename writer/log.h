// Writes a log in either dialect. Modules, functions, frames, stacks and waits are interned here, and known by
// ids that start at 1. Nothing is certain to reach the output before the next flush.
#pragma once

#include "writer/events/events.h"
#include "writer/output/output.h"
#include "writer/vocabulary.h"

struct log;

// The log owns the output from here on.
struct log *log_open(struct output *output, enum log_dialect dialect, const struct log_info *info);
// Flushes, marks the log as finished and frees it. Returns the errno of the first failed write, or 0.
int log_close(struct log *log, uint64_t now, const uint64_t totals[TOTAL_COUNT]);
// An .mlpd log needs every frame to be named by now. Returns as log_close does.
int log_flush(struct log *log, uint64_t now, const uint64_t totals[TOTAL_COUNT]);

// Finishes the log as of `info->start`, and begins another in `output`. It forgets as log_forget does, and all
// processes, threads and regions too. Returns as log_close does.
int log_continue(struct log *log, const uint64_t totals[TOTAL_COUNT], struct output *output,
                 const struct log_info *info);

// The mode, period or engine has changed. Call right after a flush.
void log_change_pace(struct log *log, const struct log_info *info);

// The dialect that a file name asks for by its ending, or `otherwise`.
enum log_dialect log_dialect_of(const char *name, enum log_dialect otherwise);
bool log_needs_names_first(const struct log *log);

// Giving a process, thread or region again, under the same id, replaces what was said of it.
void log_process(struct log *log, const struct log_process *process);
void log_thread(struct log *log, const struct log_thread *thread);
void log_thread_end(struct log *log, const struct log_thread *thread, uint64_t time);
void log_region(struct log *log, const struct log_region *region);
// So much more of the process's weight on the CPU passed under this title. An .mlpd log leaves it out.
void log_title(struct log *log, uint32_t process, const char *title, uint64_t weight);
// A sentence for the quality summary. Repeats are left out.
void log_note(struct log *log, const char *text);

uint32_t log_module(struct log *log, const char *path, const char *build_id);
uint32_t log_function(struct log *log, uint32_t module, enum function_kind kind, const char *name,
                      uint32_t size);
// Call before a frame of the module is in a sample.
void log_module_text(struct log *log, uint32_t module, struct log_text text);
// Where its source begins. Call it before placing a frame that has the function. Only the first call counts.
void log_function_start(struct log *log, uint32_t function, uint32_t file, uint32_t line);
uint32_t log_marker(struct log *log, const char *name);
uint32_t log_wait(struct log *log, const struct log_wait *wait);

// `key` is the caller's own name for a place in code. Gives 0 until log_add_frame has seen that key.
uint32_t log_find_frame(const struct log *log, uint64_t key);
uint32_t log_add_frame(struct log *log, uint64_t key, uint32_t module, uint64_t address);
void log_name_frame(struct log *log, uint32_t frame, uint32_t function);
// The frame's own function comes first, and then those inlined into it. Call it once, after naming the frame.
void log_place_frame(struct log *log, uint32_t frame, const struct log_place *places, size_t count);

// Only a .sonde log holds machine code. The caller numbers each piece of it, and never uses a number twice.
bool log_holds_code(const struct log *log);
// Call before naming the frame.
void log_set_code_of_frame(struct log *log, uint32_t frame, uint32_t code);
uint32_t log_code_of_frame(const struct log *log, uint32_t frame);
void log_code(struct log *log, uint32_t id, const struct log_code *code);
// Names an address outside the code that it branches to.
void log_code_target(struct log *log, uint32_t id, uint64_t address, const char *name);
// The map is as unwind/jit/source_map.h has it. `files` are the modules of the paths in it.
void log_code_lines(struct log *log, uint32_t id, const uint8_t *map, size_t size, const uint32_t *files,
                    size_t file_count);

// The stack made of `frame` called from the stack `caller`, which is 0 for a root.
uint32_t log_stack(struct log *log, uint32_t caller, uint32_t frame);

void log_sample(struct log *log, const struct log_sample *sample);
// Says that a thread is still in a wait, which is taken to last until the latest flush. The thread's next
// blocked sample is that same wait, with its final length.
void log_open_wait(struct log *log, const struct log_sample *wait);

// Only a .sonde log can hold these. A site's id outlasts log_forget.
uint32_t log_heap_site(struct log *log, uint32_t thread, uint32_t stack, uint32_t region);
void log_heap(struct log *log, const struct log_heap *heap, const struct log_heap_use *uses);

// For the types up to LAST_DEFINITION. Its time is that of the last flush or sync point.
void log_define(struct log *log, const struct runtime_event *event);
// For the others. Each thread's must come in order of time.
void log_event(struct log *log, const struct log_thread *thread, const struct runtime_event *event);
// All events up to this time have been given. An .mlpd log needs every frame to be named by now.
void log_sync(struct log *log, enum sync_kind kind, uint64_t time);

// To keep memory flat, the caller drops every id it holds and calls log_forget when this turns true.
bool log_is_crowded(const struct log *log);
// Call right after a flush, with no wait open. Ids are never used twice.
void log_forget(struct log *log);
