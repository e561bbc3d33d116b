#include <inttypes.h>
#include <unistd.h>

#include "base/system/files.h"
#include "base/text.h"
#include "report/import/foreign/definitions.h"
#include "report/import/perf/state.h"
#include "unwind/jit_files/jit_readers.h"

#define LARGEST_PERF_MAP (1024 * MIB)

struct perf_process *perf_process(struct perf_state *state, uint32_t pid)
{
	struct perf_process *process = map_get_pointer(&state->processes, pid, 0);
	if (!process) {
		process = must_new(struct perf_process);
		*process = (struct perf_process){pid, pid ? "" : "swapper"};
		map_put_pointer(&state->processes, pid, 0, process);
	}
	return process;
}

static const char *thread_name(const struct perf_state *state, const struct perf_process *process, uint32_t tid)
{
	const char *name = map_get_pointer(&state->thread_names, tid, 0);
	return name ? name : process->name;
}

uint32_t perf_thread(struct perf_state *state, const struct perf_process *process, uint32_t tid)
{
	struct profile *profile = state->builder->profile;
	// A thread that is renamed stays one thread, with its last name.
	uint32_t thread = define_thread(state->builder, process->name, process->pid, "", tid);
	profile->threads.items[thread].name = thread_name(state, process, tid);
	return thread;
}

static void start_afresh(struct perf_process *process, const char *name)
{
	space_clear(&process->space);
	*process = (struct perf_process){process->pid, name, process->space};
}

static void add_range(struct perf_state *state, struct perf_process *process, const struct code_range *range)
{
	space_add(&process->space, range);
	process->range_count++;
	state->range_count++;
}

// Keeps what lies on either side, as the kernel does.
static void unmap(struct perf_state *state, struct perf_process *process, uint64_t start, uint64_t end)
{
	const struct code_range *found[] = {space_find(&process->space, start),
	                                    space_find(&process->space, end - 1)};
	struct code_range rests[2] = {0};
	for (size_t i = 0; i < COUNT_OF(rests); i++)
		if (found[i] && found[i]->code->image)
			rests[i] = (struct code_range){i ? end : found[i]->start, i ? found[i]->end : start, found[i]->bias,
			                               found[i]->code};
	space_remove(&process->space, LAYER_MODULES, start, end);
	for (size_t i = 0; i < COUNT_OF(rests); i++)
		if (rests[i].start < rests[i].end)
			add_range(state, process, &rests[i]);
}

static bool is_anonymous(const char *path)
{
	static const char *const starts[] = {"//anon", "/anon_hugepage", "/dev/zero", "/memfd:", "/SYSV"};
	for (size_t i = 0; i < COUNT_OF(starts); i++)
		if (text_starts_with(path, starts[i]))
			return true;
	return *path != '/' && strcmp(path, VDSO_NAME) != 0;
}

static void take_mapping(struct perf_state *state, struct perf_record record)
{
	struct perf_mapping mapping;
	if (!perf_decode_mapping(record, &mapping) || record.misc & PERF_RECORD_MISC_MMAP_DATA)
		return;
	if (text_starts_with(mapping.path, PERF_KERNEL_PATH))
		state->kernel.text = mapping;
	uint64_t end = mapping.start + mapping.size, in_file = mapping.offset;
	if ((record.misc & PERF_RECORD_MISC_CPUMODE_MASK) != PERF_RECORD_MISC_USER || end <= mapping.start)
		return;
	struct perf_process *process = perf_process(state, mapping.pid);
	unmap(state, process, mapping.start, end);
	if (is_anonymous(mapping.path)) {
		process->has_anonymous_code = true;
		return;
	}
	struct code *code = perf_binary(state, &mapping);
	if (!image_elf(code->image) || image_address_of_offset(code->image, mapping.offset, &in_file))
		add_range(state, process, &(struct code_range){mapping.start, end, mapping.start - in_file, code});
}

static void take_name(struct perf_state *state, struct perf_record record)
{
	struct perf_process *process = perf_process(state, (uint32_t)cursor_fixed(&record.fields, 4));
	uint32_t tid = (uint32_t)cursor_fixed(&record.fields, 4);
	const char *name = profile_text(state->builder->profile, cursor_string(&record.fields));
	map_put_pointer(&state->thread_names, tid, 0, (void *)name);
	if (record.misc & PERF_RECORD_MISC_COMM_EXEC)
		start_afresh(process, name);
	else if (tid == process->pid)
		process->name = name;
}

static void take_fork(struct perf_state *state, struct perf_record record)
{
	struct perf_process *child = perf_process(state, (uint32_t)cursor_fixed(&record.fields, 4));
	const struct perf_process *parent = perf_process(state, (uint32_t)cursor_fixed(&record.fields, 4));
	uint32_t tid = (uint32_t)cursor_fixed(&record.fields, 4);
	const char *name = thread_name(state, parent, (uint32_t)cursor_fixed(&record.fields, 4));
	map_put_pointer(&state->thread_names, tid, 0, (void *)name);
	// perf makes up a fork with this flag for a process that was there before, and then lists its mappings.
	if (child == parent || record.misc & PERF_RECORD_MISC_FORK_EXEC)
		return;
	start_afresh(child, name);
	space_copy(&child->space, &parent->space);
	child->has_anonymous_code = parent->has_anonymous_code;
	state->range_count += child->range_count = parent->range_count;
}

void perf_take_change(struct perf_state *state, struct perf_record record)
{
	(record.type == PERF_RECORD_COMM   ? take_name
	 : record.type == PERF_RECORD_FORK ? take_fork
	                                   : take_mapping)(state, record);
}

struct jit_target {
	struct perf_state *state;
	struct perf_process *process;
};

static void take_jit_event(void *context, const struct jit_event *event)
{
	const struct jit_target *target = context;
	uint64_t start = event->code.start;
	const struct code_range *known = space_find(&target->process->space, start);
	// The map may be that of an earlier process with this pid, so it does not get to rename a file's code.
	if (known && known->code->image)
		return;
	struct code *code = code_from_generated(&event->code);
	add_range(target->state, target->process,
	          &(struct code_range){start, start + event->code.size, start, code});
	code_release(code);
}

void perf_read_jit_names(struct perf_state *state, struct perf_process *process)
{
	if (!process->has_anonymous_code || process->has_tried_perf_map)
		return;
	process->has_tried_perf_map = true;
	char path[32];
	snprintf(path, sizeof path, "/tmp/perf-%" PRIu32 ".map", process->pid);
	struct input input = {gzdopen(open_regular_file(path), "rb")};
	if (!input.file)
		return;
	struct jit_reader reader = {take_jit_event, &(struct jit_target){state, process}};
	perf_map_read(&reader, input_peek_all(&input, LARGEST_PERF_MAP));
	state->builder->profile->totals[TOTAL_JIT_SKIPPED] += reader.malformed;
	profile_add_note(state->builder->profile, "generated code is named by the perf maps in /tmp, which have no "
	                                          "times: an address that was used twice has its last name");
	jit_reader_free(&reader);
	input_close(&input);
}

void perf_free_processes(struct perf_state *state)
{
	map_each (entry, &state->processes)
		space_clear(&((struct perf_process *)entry->value)->space);
	map_free_with_values(&state->processes);
	map_free(&state->thread_names);
}
