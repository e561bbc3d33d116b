#include <stddef.h>

#include "sampler/runtimes/mono/reader.h"
#include "sampler/target/target.h"

// Mono's first thread lives as long as its process.
bool mono_read(const struct process *process, uint64_t address, void *bytes, size_t size)
{
	return target_read_memory(process->pid, address, bytes, size) == size;
}

void mono_read_text(const struct process *process, uint64_t address, char *text, size_t size)
{
	// The end of its page may be the end of its mapping.
	enum { PAGE = 4096 };
	size_t in_page = min_u64(PAGE - address % PAGE, size - 1),
	       got = address ? target_read_memory(process->pid, address, text, in_page) : 0;
	if (got == in_page && got < size - 1)
		got += target_read_memory(process->pid, address + got, text + got, size - 1 - got);
	text[got] = 0;
}

struct thread *mono_thread_with_small_id(struct process *process, uint32_t id)
{
	struct mono_thread thread;
	uint64_t address = process->channel->mono_state + offsetof(struct mono_state, threads) + id * sizeof thread;
	return id < MONO_MOST_THREADS && mono_read(process, address, &thread, sizeof thread) && thread.tid
	           ? thread_by_own_id(process, (uint32_t)thread.tid)
	           : NULL;
}

struct mono_copy *mono_copy_of(void **state, struct process *process)
{
	uint64_t address = process->channel && !process->is_executing ? process->channel->mono_state : 0;
	if (!address)
		return NULL;
	struct mono_copy *copy = *state = *state ? *state : must_new(struct mono_copy);
	copy->process = process;
	copy->address = address;
	return mono_read(process, address, &copy->summary, sizeof copy->summary) ? copy : NULL;
}

static void release(void *state)
{
	struct mono_copy *copy = state;
	array_free(&copy->threads);
	array_free(&copy->tasks);
	map_free_with_values(&copy->class_names);
	free(copy);
}

const struct runtime_reader mono_reader = {mono_explain_wait, release, .explain_signal_wait = mono_explain_wait,
                                           .list_tasks = mono_list_tasks};
