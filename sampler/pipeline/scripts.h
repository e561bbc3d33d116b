// Script frames on their way from an interpreter's memory into a stack.
#pragma once

#include "sampler/pipeline/interpreter.h"
#include "sampler/target/task_state.h"

struct observation;

struct script_stack {
	script_frames_t frames;
	enum capture_end end;
	uint64_t outermost; // tells one outermost frame from another
	bool is_late;       // it is from another moment than the native stack
	bool is_steady;     // the late reading before it was at the same line
};

struct script_process {
	const struct interpreter *interpreter; // NULL for none
	void **state;
	struct script_recipe recipe;
	uint64_t in_evaluator; // an address, or 0
	uint64_t modules_searched, searched_at, began;
	struct map frame_kinds; // by place; see script_kind_of_frame
	struct map chains;      // hashes of the call chains that running threads are known to have had
};

struct script_thread {
	uint64_t state, searched_at;
	struct script_stack latest;     // read from outside while it ran
	uint64_t latest_at, sampled_at; // the second is of a sample that needed it
	uint64_t latest_uses, outermost_frame;
	struct captured_frame innermost; // of `latest`
	struct task_files files;         // its tid is 0 until the thread is first read
	int status_file;
	struct schedule schedule;
	uint64_t scheduled_at;
	int64_t lead, lead_off_cpu; // of its arrivals on a CPU over its departures
	ARRAY(struct frame) root;   // the native frames below the outermost script frame, as last seen whole
	uint64_t root_of, root_searched_at;
};

struct script_name {
	char *name, *file;
};

struct scripts {
	ARRAY(struct script_name) functions; // by id, from 1
	struct map function_ids;
	ARRAY(struct captured_frame) captured[2];
	struct script_stack stack;
	ARRAY(struct frame) spliced;
	ARRAY(size_t) evaluators;
	uint8_t *pages;
	bool has_kept_files;
	int descriptors_left; // that threads may keep open
};

// scripts.c
// Looks for an interpreter among the process's modules, if they have changed.
void scripts_detect(struct process *process);
// These give NULL if there are no script frames. The result lasts until the next call.
const struct script_stack *scripts_of_sample(struct thread *thread, const struct observation *seen);
const struct script_stack *scripts_of_thread(struct thread *thread, bool is_running);
// Reads a thread that has no agent, for the samples to come, if it is running. `is_on_time` says that a
// timer has only just woken the collector.
void scripts_read_running(struct thread *thread, bool is_on_time);
void script_thread_free(struct thread *thread);
void scripts_free(struct scripts *scripts);

// script_memory.c. Each captures into `captured[0]`.
uint64_t scripts_find_state(struct thread *thread);
enum capture_end scripts_capture_still(struct thread *thread, uint64_t state);
// For a thread that runs meanwhile. CAPTURE_BROKEN unless it gets frames that were all there at one moment.
enum capture_end scripts_capture_running(struct thread *thread, uint64_t state);

// splice.c. Changes the latest walk.
void scripts_splice(struct thread *thread, const struct observation *seen, const struct script_stack *stack,
                    struct walk *walk);
