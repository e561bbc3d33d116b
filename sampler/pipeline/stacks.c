// From registers and stack bytes to a stack in the log. Frames are logged by module and offset at once, and get
// their names afterwards, so that loading a symbol table does not hold up the sources.
#include "sampler/pipeline/state.h"
#include "sampler/target/target.h"
#include "unwind/i386/walk.h"
#include "unwind/skid.h"

#define GENERATED_CODE_MODULE "[jit]"
#define MAPS_READ_AT_MOST_EVERY (100 * MILLISECOND)

// The places of real frames start at 1 << 32. That of a kernel frame is its address, which has the top bit set.
enum { PLACE_UNKNOWN, PLACE_TRUNCATED, PLACE_INCOMPLETE, PLACE_IO_WORKER, PLACE_START_UP };

// Returns true if the stack has to be walked again.
static bool review_by_runtimes(struct process *process, const struct observation *seen, struct walk *walk)
{
	const struct runtime_reader *const *readers = process->collector->runtime_readers;
	for (size_t i = 0; readers[i]; i++)
		if (readers[i]->review_walk && readers[i]->review_walk(&process->of_runtime[i], process, seen, walk))
			return true;
	return false;
}

static struct walk walk_copy(struct process *process, const struct observation *seen)
{
	struct collector *collector = process->collector;
	// A runtime's events have a limit of their own, on managed frames.
	size_t limit = seen->starts_at_call ? SIZE_MAX : collector->options.max_frames;
	bool is_i386 = runs_i386_code(&process->space, &seen->registers);
	// A frame takes at least a word of the stack.
	size_t word = is_i386 ? I386_WORD : WORD;
	size_t most = min_u64(limit, (seen->memory.parts[0].size + seen->memory.parts[1].size) / word + 2);
	struct walk walk = {array_reserve(&collector->frames, most), most, .starts_at_call = seen->starts_at_call};
	walk.fallback = process->fallback;
	walk.jit_fallback = process->script.interpreter ? process->script.interpreter->jit_fallback : NULL;
	walk.chain = seen->chain;
	walk.live_memory = (struct code_source){target_read_memory, process->pid};
	for (size_t walks = 1;; walks++) {
		if (RUNS_I386 && is_i386)
			i386_walk_stack(&walk, &process->space, &seen->registers, &seen->memory);
		else
			walk_stack(&walk, &process->space, &process->rules, &seen->registers, &seen->memory);
		if (walk.end == WALK_FRAME_LIMIT && most < limit)
			walk.end = WALK_NO_RULE;
		if (review_by_runtimes(process, seen, &walk)) {
			// Each walk gets at least a frame further, unless the code keeps changing.
			if (walks <= most)
				continue;
			return (struct walk){walk.frames, most, .end = WALK_NO_RULE};
		}
		const struct frame *last = &walk.frames[walk.count - 1];
		if (last->place != PLACE_UNKNOWN || !last->address || process->is_executing ||
		    clock_now() - process->maps_read < MAPS_READ_AT_MOST_EVERY)
			return walk;
		if (!files_map_address(&collector->files, &process->space, process->pid, last->address)) {
			process->maps_read = clock_now();
			return walk;
		}
	}
}

static void keep_to_frame_limit(const struct collector *collector, struct walk *walk)
{
	if (walk->count > collector->options.max_frames) {
		walk->count = collector->options.max_frames;
		walk->end = WALK_FRAME_LIMIT;
	}
}

static void make_room(struct collector *collector, struct walk *walk, size_t more)
{
	array_reserve(&collector->frames, walk->count + more);
	walk->frames = collector->frames.items;
}

static struct walk walk_list(struct process *process, const uint8_t *addresses, size_t count)
{
	struct walk walk = {.end = WALK_WHOLE};
	make_room(process->collector, &walk, count);
	for (uint64_t address; walk.count < count; walk.count++) {
		memcpy(&address, addresses + walk.count * sizeof address, sizeof address);
		const struct code_range *region = space_find(&process->space, address);
		walk.frames[walk.count] = (struct frame){address, region ? place_in(region, address) : PLACE_UNKNOWN};
	}
	keep_to_frame_limit(process->collector, &walk);
	return walk;
}

struct walk stacks_walk(struct process *process, const struct observation *seen)
{
	if (seen->listed_frame_count)
		return walk_list(process, seen->listed_frames, seen->listed_frame_count);
	if (seen->is_io_worker || seen->is_start_up) {
		*array_reserve(&process->collector->frames, 1) =
		    (struct frame){0, seen->is_start_up ? PLACE_START_UP : PLACE_IO_WORKER};
		return (struct walk){process->collector->frames.items, .count = 1, .end = WALK_WHOLE};
	}
	// A kernel thread has no user stack to lack, nor has a process that has let go of its memory.
	return seen->registers.known ? walk_copy(process, seen)
	                             : (struct walk){.end = seen->kernel_frame_count ? WALK_WHOLE : WALK_NO_RULE};
}

void stacks_correct_skid(struct process *process, struct walk *walk, uint64_t exact_pc)
{
	if (!exact_pc)
		return;
	make_room(process->collector, walk, 1);
	skid_correct(walk, &process->space, exact_pc);
	keep_to_frame_limit(process->collector, walk);
}

void stacks_add_kernel(struct collector *collector, struct walk *walk, const uint64_t *addresses, size_t count)
{
	if (!count)
		return;
	make_room(collector, walk, count);
	memmove(walk->frames + count, walk->frames, walk->count * sizeof *walk->frames);
	for (size_t i = 0; i < count; i++) {
		uint64_t address = addresses[i] - (i > 0);
		walk->frames[i] = (struct frame){address, (int64_t)address < 0 ? address : PLACE_UNKNOWN};
	}
	walk->count += count;
	keep_to_frame_limit(collector, walk);
}

// The address stays out of the log, which would give away where the kernel lies.
static uint32_t add_kernel_frame(struct collector *collector, const struct frame *frame)
{
	uint32_t module = log_module(collector->log, KERNEL_MODULE, "");
	uint32_t id = log_add_frame(collector->log, frame->place, module, 0);
	names_ask(collector->names, id, module, NULL, frame->address, 0);
	return id;
}

static uint32_t add_script_frame(const struct process *process, uint64_t place)
{
	struct collector *collector = process->collector;
	uint32_t function = (uint32_t)((place ^ SCRIPT_PLACE_TAG) >> SCRIPT_LINE_BITS),
	         line = place & ((1 << SCRIPT_LINE_BITS) - 1);
	uint32_t module = function ? log_module(collector->log, GENERATED_CODE_MODULE, "") : 0;
	uint32_t id = log_add_frame(collector->log, place, module, line);
	const struct script_name *name = function ? &collector->scripts.functions.items[function - 1] : NULL;
	if (name)
		names_give(collector->names, id, module, &(struct source_place){name->name, name->file, line},
		           process->loaded_by);
	else
		log_name_frame(collector->log, id, log_marker(collector->log, MARKER_UNKNOWN));
	return id;
}

static void find_sources(struct process *process, struct code *code)
{
	const struct runtime_reader *const *readers = process->collector->runtime_readers;
	for (size_t i = 0; readers[i]; i++)
		if (readers[i]->find_sources)
			readers[i]->find_sources(&process->of_runtime[i], process, code);
	code->has_sought_sources = true;
}

static uint32_t log_image(struct log *log, struct image *image)
{
	uint32_t module = log_module(log, image->path, image_build_id(image));
	struct log_text text = {0};
	array_each (segment, &image->segments)
		if (segment->p_type == PT_LOAD && (segment->p_flags & PF_X) && segment->p_filesz > text.size)
			text = (struct log_text){segment->p_vaddr, segment->p_offset, segment->p_filesz};
	log_module_text(log, module, text);
	return module;
}

static uint32_t add_frame(struct process *process, const struct frame *frame)
{
	static const char *const markers[] = {MARKER_UNKNOWN, MARKER_TRUNCATED, MARKER_INCOMPLETE, MARKER_IO_WORKER,
	                                      MARKER_START_UP};
	struct collector *collector = process->collector;
	struct log *log = collector->log;
	if ((int64_t)frame->place < 0)
		return add_kernel_frame(collector, frame);
	if (frame->place & SCRIPT_PLACE_TAG)
		return add_script_frame(process, frame->place);
	const struct code_range *region =
	    frame->place < COUNT_OF(markers) ? NULL : space_find(&process->space, frame->address);
	if (!region || place_in(region, frame->address) != frame->place) {
		uint32_t id = log_add_frame(log, frame->place, 0, 0);
		log_name_frame(
		    log, id, log_marker(log, markers[frame->place < COUNT_OF(markers) ? frame->place : PLACE_UNKNOWN]));
		return id;
	}
	struct image *image = region->code->image;
	process->needs_prompt_drains |= !image && !process->reports_code;
	uint32_t module = image ? log_image(log, image) : log_module(log, GENERATED_CODE_MODULE, "");
	uint64_t offset = frame->address - region->bias;
	uint32_t id = log_add_frame(log, frame->place, module, offset);
	if (region->code->source_map && !region->code->has_sought_sources)
		find_sources(process, region->code);
	names_ask(collector->names, id, module, region->code, offset, process->loaded_by);
	return id;
}

// Makes `frame` the step at `depth` of the thread's path, and returns the stack so far.
static uint32_t step_to(struct thread *thread, size_t depth, const struct frame *frame)
{
	if (depth < thread->path.count && thread->path.items[depth].place == frame->place)
		return thread->path.items[depth].stack;
	struct log *log = thread->process->collector->log;
	uint32_t id = log_find_frame(log, frame->place);
	uint32_t stack = log_stack(log, depth ? thread->path.items[depth - 1].stack : 0,
	                           id ? id : add_frame(thread->process, frame));
	thread->path.count = depth;
	array_push(&thread->path, {frame->place, stack});
	return stack;
}

uint32_t stacks_intern(struct thread *thread, const struct walk *walk)
{
	static const enum log_total total_of[] = {
	    [WALK_WHOLE] = TOTAL_STACKS_WHOLE,
	    [WALK_FRAME_LIMIT] = TOTAL_STACKS_FRAME_LIMIT,
	    [WALK_NO_RULE] = TOTAL_STACKS_NO_RULE,
	    [WALK_PAST_COPY] = TOTAL_STACKS_PAST_COPY,
	    [WALK_LACKS_REGISTER] = TOTAL_STACKS_NO_FRAME_POINTER,
	};
	thread->process->collector->totals[total_of[walk->end]] += walk->count > 0;
	return stacks_intern_frames(thread, walk);
}

uint32_t stacks_intern_frames(struct thread *thread, const struct walk *walk)
{
	size_t depth = 0;
	uint32_t stack = 0;
	if (walk->end != WALK_WHOLE)
		stack = step_to(thread, depth++,
		                &(struct frame){0, walk->end == WALK_FRAME_LIMIT ? PLACE_TRUNCATED : PLACE_INCOMPLETE});
	// The agent's wrappers are no part of the program, so only time that is their own shows them.
	uint64_t wrappers = thread->process->agent_start, size = thread->process->agent_end - wrappers;
	for (size_t i = walk->count; i > 0; i--)
		if (i == 1 || walk->frames[i - 1].address - wrappers >= size)
			stack = step_to(thread, depth++, &walk->frames[i - 1]);
	return stack;
}

void stacks_forget_ids(struct collector *collector)
{
	array_each (process, &collector->processes)
		map_each (entry, &(*process)->threads)
			((struct thread *)entry->value)->path.count = 0;
	names_forget(collector->names);
}
