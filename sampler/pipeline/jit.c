#include "base/system/proc.h"
#include "sampler/pipeline/state.h"
#include "sampler/target/target.h"
#include "unwind/symbols/symbols.h"

#define FIND_INTERVAL (20 * MILLISECOND)
#define SEARCH_INTERVAL (200 * MILLISECOND)

static size_t read_code(int pid, uint64_t address, void *bytes, size_t size)
{
	return target_read_memory(living_thread(pid), address, bytes, size);
}

static void apply(struct process *process, const struct jit_change *change)
{
	struct code *code = change->code;
	if (!code) {
		const struct code_range *old = space_find(&process->space, change->moved_from);
		if (!old || old->code->image)
			return;
		code = code_retain(old->code);
		code->source.address = change->start;
		space_remove(&process->space, LAYER_GENERATED, old->start, old->end);
	}
	space_add(&process->space,
	          &(struct code_range){change->start, change->start + change->size, change->start, code});
	code_release(code);
}

// A runtime may list stubs that are part of its own binary. They keep their symbol's name, so that each is one
// function with any copy of it that the runtime does not list.
static bool has_symbol(const struct space *space, uint64_t address)
{
	const struct code_range *range = space_find(space, address);
	return range && range->code->image && symbols_find(range->code->image, address - range->bias);
}

// Without a time, all that is known is that it came since the last reading. That matters only if it replaces
// other code, which is likely to have been dead for a while.
static void take_event(void *context, const struct jit_event *event)
{
	struct process *process = context;
	struct jit *jit = &process->jit;
	const struct generated_code *code = &event->code;
	if (code->is_stub && has_symbol(&process->space, code->start))
		return;
	// A time in the future is on some other clock.
	bool is_timed = event->time && event->time <= clock_now();
	struct jit_change change = {is_timed ? event->time : jit->last_read, event->moved_from, code->start,
	                            code->size, .is_timed = is_timed};
	if (!event->moved_from) {
		change.code = code_from_generated(code);
		change.code->source = (struct code_source){read_code, process->pid, code->start};
	}
	if (is_timed)
		jit->complete_until = max_u64(jit->complete_until, event->time);
	if (is_timed || event->moved_from ||
	    space_has_generated(&process->space, code->start, code->start + code->size))
		array_push(&jit->changes, change);
	else
		apply(process, &change);
}

static void find(struct process *process, enum jit_format format, bool searches)
{
	struct jit *jit = &process->jit;
	if (!jit->writer.pid)
		jit->writer = jit_writer_of(process->pid, process->began);
	jit->files[format].reader.take = take_event;
	jit->files[format].reader.context = process;
	jit_file_find(&jit->files[format], format, &jit->writer, searches);
}

static void count_malformed(struct process *process, struct jit_file *file)
{
	process->collector->totals[TOTAL_JIT_SKIPPED] += file->reader.malformed;
	file->reader.malformed = 0;
}

void jit_expect(struct process *process, enum jit_format format)
{
	process->jit.files[format].is_ours_to_remove = true;
	find(process, format, false);
}

void jit_read(struct process *process)
{
	struct jit *jit = &process->jit;
	for (enum jit_format format = 0; format < JIT_FORMAT_COUNT; format++) {
		struct jit_file *file = &jit->files[format];
		if (!file->is_open && !file->is_ours_to_remove)
			continue;
		uint64_t now = clock_now();
		size_t before = jit->changes.count;
		if (!file->is_open || now - jit->last_find > SEARCH_INTERVAL) {
			find(process, format, false);
			jit->last_find = file->is_open ? now : jit->last_find;
		}
		jit_file_read(file, format);
		count_malformed(process, file);
		// The file's own time is that of its last line.
		struct jit_change *last =
		    jit->changes.count > before ? &jit->changes.items[jit->changes.count - 1] : NULL;
		if (last && !last->is_timed && last->time)
			last->time = min_u64(max_u64(file->written, last->time), now);
	}
	if (jit->files[JIT_MAP].is_open || jit->files[JIT_DUMP].is_open)
		jit->last_read = clock_now();
}

static unsigned open_files(const struct jit *jit)
{
	return (unsigned)jit->files[JIT_MAP].is_open + jit->files[JIT_DUMP].is_open;
}

bool jit_find_files(struct process *process)
{
	struct jit *jit = &process->jit;
	uint64_t now = clock_now();
	unsigned before = open_files(jit);
	if (now - jit->last_find < FIND_INTERVAL)
		return false;
	// Reading a runtime's thousands of mappings holds up its own mmap calls.
	bool searches = now - jit->last_search > SEARCH_INTERVAL && !before && !process->reports_code;
	jit->last_find = now;
	jit->last_search = searches ? now : jit->last_search;
	for (enum jit_format format = 0; format < JIT_FORMAT_COUNT; format++)
		find(process, format, searches);
	if (open_files(jit) == before)
		return false;
	jit_read(process);
	return true;
}

void jit_apply_until(struct process *process, uint64_t time)
{
	struct jit *jit = &process->jit;
	for (; jit->applied < jit->changes.count && jit->changes.items[jit->applied].time <= time; jit->applied++)
		apply(process, &jit->changes.items[jit->applied]);
	if (jit->applied == jit->changes.count)
		jit->applied = jit->changes.count = 0;
}

void jit_hand_over(struct process *from, struct process *to)
{
	for (enum jit_format format = 0; format < JIT_FORMAT_COUNT; format++) {
		to->jit.files[format] = from->jit.files[format];
		to->jit.files[format].reader.context = to;
		from->jit.files[format] = (struct jit_file){0};
		// A collector that heard of the successor late has read of its first code already. That is best read
		// again after its libraries are known, but a file that sonde has removed could not be opened again.
		struct jit_file *file = &to->jit.files[format];
		if (file->opened >= to->began)
			(file->is_ours_to_remove ? jit_file_rewind : jit_file_close)(file);
	}
}

void jit_read_last(struct process *process, bool finds_files)
{
	process->jit.last_find = process->jit.last_search = 0;
	jit_read(process);
	process->jit.last_find = 0;
	if (finds_files)
		jit_find_files(process);
	jit_file_peek(&process->jit.files[JIT_MAP]);
}

void jit_close(struct process *process)
{
	struct jit *jit = &process->jit;
	for (enum jit_format format = 0; format < JIT_FORMAT_COUNT; format++) {
		jit_file_close(&jit->files[format]);
		count_malformed(process, &jit->files[format]);
	}
	jit_apply_until(process, UINT64_MAX);
	array_free(&jit->changes);
}
