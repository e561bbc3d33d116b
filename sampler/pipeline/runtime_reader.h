// Reads a language runtime's own structures from outside. Each has a folder in sampler/runtimes, and a line in
// the table in collector.c. The program's memory is untrusted.
#pragma once

#include "sampler/pipeline/async_task.h"
#include "sampler/pipeline/interpreter.h"
#include "sampler/pipeline/wait_cause.h"

enum { MOST_RUNTIME_READERS = 12 };

struct code;
struct observation;
struct process;

// `state` is the reader's own for one process, and starts as NULL. Any operation may be NULL.
struct runtime_reader {
	// Called for each new wait in a futex, once libc's locks have been told apart. If the wait is one of the
	// runtime's, it corrects the cause and returns true. It has to dismiss other processes quickly.
	bool (*explain_wait)(void **state, const struct blocked_thread *blocked, struct wait_cause *cause);
	// For a state that is not NULL, as its process ends.
	void (*release)(void *state);
	// Called after each walk. It may rename frames or cut the walk short. If it adds the runtime's code to the
	// space instead, it returns true, and the stack is walked again.
	bool (*review_walk)(void **state, struct process *process, const struct observation *seen,
	                    struct walk *walk);
	// Returns true if it has given the thread the name that the runtime has for it.
	bool (*name_thread)(void **state, struct thread *thread);
	// As explain_wait, for each new wait in sigsuspend.
	bool (*explain_signal_wait)(void **state, const struct blocked_thread *blocked, struct wait_cause *cause);
	// Fills an empty list. Called for every process at each poll, so it too has to dismiss others quickly.
	void (*list_tasks)(void **state, struct process *process, async_tasks_t *tasks);
	const struct interpreter *interpreter;
	// For a state that is not NULL. Gives NULL while the interpreter's lock is free.
	struct thread *(*find_gil_holder)(void *state, struct process *process);
	// Called once for generated code with a source map, before any frame of it is named. It may complete the
	// paths in that map.
	void (*find_sources)(void **state, struct process *process, struct code *code);
};
