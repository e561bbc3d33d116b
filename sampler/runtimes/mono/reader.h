// Reads sampler/protocol/mono_state.h, which Mono's module keeps in the program.
#pragma once

#include "sampler/pipeline/state.h"
#include "sampler/protocol/mono_state.h"

struct mono_copy {
	struct process *process;
	uint64_t address;
	struct mono_summary summary;
	ARRAY(struct mono_thread) threads;
	ARRAY(struct mono_task) tasks;
	struct map class_names; // by the address of the text
};

// state.c. Reads the summary afresh. NULL if the process has no such state.
struct mono_copy *mono_copy_of(void **state, struct process *process);
bool mono_read(const struct process *process, uint64_t address, void *bytes, size_t size);
// Leaves "" on failure.
void mono_read_text(const struct process *process, uint64_t address, char *text, size_t size);
// NULL if there is none.
struct thread *mono_thread_with_small_id(struct process *process, uint32_t id);

// threads.c
bool mono_explain_wait(void **state, const struct blocked_thread *blocked, struct wait_cause *cause);

// tasks.c
void mono_list_tasks(void **state, struct process *process, async_tasks_t *tasks);
// For a thread in Task.Wait or the like, whose frames there lie between these addresses.
struct wait_party mono_find_awaited_task(struct mono_copy *copy, uint64_t low, uint64_t high);
