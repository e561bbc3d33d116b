// Puts script frames in place of the native frames that run them.
//
// Where the two stacks do not fit each other, the script frames stay together, and the native frames between
// them are left out. A stack that was read late keeps the native calls of its innermost frame only if the
// native stack shows that very instruction, and the reading before it was there too: a stack has stale words.
#include "sampler/pipeline/state.h"

#define NO_FRAME SIZE_MAX
#define ROOT_SEARCH_INTERVAL (20 * MILLISECOND)

struct splicer {
	struct scripts *scripts;
	const struct script_stack *stack;
	const struct walk *walk;
	struct process *process;
	size_t entries;
};

static uint64_t frame_size(const struct walk *walk, size_t index)
{
	const struct frame *frame = &walk->frames[index];
	return index + 1 < walk->count && frame->sp ? saturating_sub(frame[1].sp, frame->sp) : 0;
}

// Lists, innermost first, the native frames that hold an anchor or that the interpreter knows for its own.
static void find_evaluators(const struct splicer *splicer, struct process *process)
{
	const struct script_process *script = &process->script;
	const struct walk *walk = splicer->walk;
	const struct script_frame *entry = splicer->stack->frames.items,
	                          *end = entry ? entry + splicer->stack->frames.count : NULL;
	splicer->scripts->evaluators.count = 0;
	for (size_t i = 0; i < walk->count; i++) {
		uint64_t sp = walk->frames[i].sp, size = frame_size(walk, i);
		while (entry < end && entry->anchor < sp)
			entry++;
		// The anchors of a late stack may lie in some other function by now.
		bool has_anchor = !splicer->stack->is_late && entry < end && entry->anchor - sp < size;
		if (script->interpreter->is_evaluator(*script->state, process, &walk->frames[i], size) || has_anchor)
			array_push(&splicer->scripts->evaluators, i);
	}
}

// How many of the innermost evaluators have no script frames, as when one is just starting. NO_FRAME if the
// stacks do not fit.
static size_t count_idle_evaluators(const struct splicer *splicer)
{
	const __auto_type evaluators = &splicer->scripts->evaluators;
	bool are_whole = splicer->walk->end == WALK_WHOLE && splicer->stack->end == CAPTURE_WHOLE;
	size_t idle = are_whole ? evaluators->count - splicer->entries : 0, at = idle;
	if (idle > (splicer->stack->is_late ? 0 : 1) || !evaluators->count ||
	    (splicer->stack->is_late && !are_whole))
		return NO_FRAME;
	array_each (frame, &splicer->stack->frames) {
		if (!frame->is_entry || at >= evaluators->count)
			continue;
		size_t index = evaluators->items[at++];
		if (frame->anchor &&
		    frame->anchor - splicer->walk->frames[index].sp >= frame_size(splicer->walk, index))
			return NO_FRAME;
	}
	return at == evaluators->count ? idle : NO_FRAME;
}

// An evaluator keeps its instruction pointer in a register, which a callee may have saved on the stack.
static bool shows_instruction(const struct splicer *splicer, const struct observation *seen, size_t evaluator)
{
	enum { LONGEST_INSTRUCTION = 24 };
	const struct script_frame *frame = splicer->stack->frames.items;
	uint64_t word, end = splicer->walk->frames[evaluator].sp + frame_size(splicer->walk, evaluator);
	if (!splicer->stack->frames.count || !frame->instruction)
		return false;
	const struct script_process *script = &splicer->process->script;
	if (script->interpreter->is_at_instruction)
		return script->interpreter->is_at_instruction(*script->state, splicer->process, seen,
		                                              frame->instruction);
	for (size_t i = 0; i < REGISTER_COUNT; i++)
		if (seen->registers.value[i] - frame->instruction <= LONGEST_INSTRUCTION)
			return true;
	for (uint64_t at = seen->registers.value[REGISTER_SP]; at < end && stack_read(&seen->memory, at, &word);
	     at += sizeof word)
		if (word - frame->instruction <= LONGEST_INSTRUCTION)
			return true;
	return false;
}

static void add_native(const struct splicer *splicer, size_t from, size_t to)
{
	for (size_t i = from; i < to; i++)
		array_push(&splicer->scripts->spliced, splicer->walk->frames[i]);
}

// Up to the next entry, or all. Returns the position after them.
static size_t add_script(const struct splicer *splicer, size_t from, bool adds_all)
{
	const script_frames_t *frames = &splicer->stack->frames;
	for (bool is_done = false; from < frames->count && !is_done; from++) {
		if (frames->items[from].place)
			array_push(&splicer->scripts->spliced, {0, frames->items[from].place});
		is_done = frames->items[from].is_entry && !adds_all;
	}
	return from;
}

static void interleave(const struct splicer *splicer, size_t idle, size_t first_native)
{
	const __auto_type evaluators = &splicer->scripts->evaluators;
	size_t script = 0;
	for (size_t i = idle; i < evaluators->count; i++) {
		add_native(splicer, first_native, evaluators->items[i]);
		script = add_script(splicer, script, false);
		first_native = evaluators->items[i] + 1;
	}
	// The frames of an unknown function, such as a JIT's, end a walk.
	bool has_more = script < splicer->stack->frames.count;
	add_native(splicer, first_native,
	           splicer->walk->count - (has_more && !splicer->walk->frames[splicer->walk->count - 1].place));
	add_script(splicer, script, true);
}

// The native frames below the outermost script frame stay the same for as long as that runs.
static void keep_root(struct script_thread *thread, const struct script_stack *stack, const struct walk *walk,
                      size_t first)
{
	thread->root_of = stack->outermost;
	thread->root.count = walk->count - first;
	memcpy(array_reserve(&thread->root, thread->root.count), walk->frames + first,
	       thread->root.count * sizeof *walk->frames);
}

// A JIT's code has no unwind rules, but the evaluator's frame lies just below it. The nearest place for that
// frame from which a walk ends well gives the root.
static void search_root(struct thread *thread, const struct observation *seen, const struct script_stack *stack,
                        uint64_t sp)
{
	enum { FARTHEST = 1024, MOST_FRAMES = 256, LEAST_ROOT = 4 };
	struct process *process = thread->process;
	const struct script_process *script = &process->script;
	struct registers registers = seen->registers;
	struct frame frames[MOST_FRAMES];
	if (!script->in_evaluator || !sp || seen->time - thread->script.root_searched_at < ROOT_SEARCH_INTERVAL)
		return;
	thread->script.root_searched_at = seen->time;
	registers.value[REGISTER_PC] = script->in_evaluator;
	for (uint64_t offset = 0; offset < FARTHEST; offset += sizeof sp) {
		struct walk walk = {frames, MOST_FRAMES};
		registers.value[REGISTER_SP] = sp + offset;
		walk_stack(&walk, &process->space, &process->rules, &registers, &seen->memory);
		size_t first = walk.count;
		if (walk.end != WALK_WHOLE || walk.count < LEAST_ROOT)
			continue;
		while (first > 1 && !script->interpreter->is_evaluator(*script->state, process, &frames[first - 1], 0))
			first--;
		keep_root(&thread->script, stack, &walk, first);
		return;
	}
}

static enum walk_end add_root(const struct splicer *splicer, struct thread *thread,
                              const struct observation *seen, bool has_root)
{
	const struct walk *walk = splicer->walk;
	const struct script_stack *stack = splicer->stack;
	const __auto_type evaluators = &splicer->scripts->evaluators;
	if (stack->end == CAPTURE_FULL)
		return WALK_FRAME_LIMIT;
	if (walk->end == WALK_WHOLE && evaluators->count) {
		size_t first = evaluators->items[evaluators->count - 1] + 1;
		if (!has_root)
			add_native(splicer, first, walk->count);
		keep_root(&thread->script, stack, walk, first);
		return WALK_WHOLE;
	}
	const struct frame *last = &walk->frames[walk->count - 1];
	if (thread->script.root_of != stack->outermost && !last->place)
		search_root(thread, seen, stack, last->sp);
	if (walk->end == WALK_FRAME_LIMIT || !stack->outermost || thread->script.root_of != stack->outermost)
		return walk->end == WALK_WHOLE ? WALK_NO_RULE : walk->end;
	array_each (frame, &thread->script.root)
		array_push(&splicer->scripts->spliced, *frame);
	return WALK_WHOLE;
}

void scripts_splice(struct thread *thread, const struct observation *seen, const struct script_stack *stack,
                    struct walk *walk)
{
	struct collector *collector = thread->process->collector;
	struct scripts *scripts = &collector->scripts;
	struct splicer splicer = {scripts, stack, walk, thread->process};
	uint64_t uncounted[TOTAL_COUNT] = {0}, *totals = seen->heap_site ? uncounted : collector->totals;
	if (!stack || !walk->count)
		return;
	const struct script_process *script = &thread->process->script;
	if (script->interpreter->trim_walk && stack->end != CAPTURE_BROKEN && stack->frames.count)
		script->interpreter->trim_walk(*script->state, thread->process, &stack->frames, walk);
	find_evaluators(&splicer, thread->process);
	bool runs_script = scripts->evaluators.count || (walk->end != WALK_WHOLE && stack->frames.count);
	totals[TOTAL_SCRIPT_STACKS] += runs_script;
	totals[TOTAL_SCRIPT_STACKS_REJECTED] += runs_script && stack->end == CAPTURE_BROKEN;
	if (stack->end == CAPTURE_BROKEN || !stack->frames.count || (!runs_script && stack->is_late))
		return;
	array_each (frame, &stack->frames)
		splicer.entries += frame->is_entry;
	size_t idle = count_idle_evaluators(&splicer);
	size_t innermost = scripts->evaluators.count ? scripts->evaluators.items[0]
	                                             : walk->count - !walk->frames[walk->count - 1].place;
	bool drops_calls =
	    stack->is_late && innermost &&
	    !(stack->is_steady && scripts->evaluators.count && shows_instruction(&splicer, seen, innermost));
	// A generator is briefly on top without its callers.
	bool is_cut_off = !stack->is_late && stack->end == CAPTURE_WHOLE &&
	                  scripts->evaluators.count > splicer.entries && stack->outermost != thread->script.root_of;
	// Without an evaluator, some frame of the walk must be one that was not recognised.
	if (!runs_script || is_cut_off) {
		totals[TOTAL_SCRIPT_STACKS] += !runs_script;
		totals[TOTAL_SCRIPT_STACKS_REJECTED]++;
		return;
	}
	totals[TOTAL_SCRIPT_CALLS_DROPPED] += drops_calls;
	scripts->spliced.count = 0;
	if (idle != NO_FRAME) {
		interleave(&splicer, idle, drops_calls ? innermost : 0);
	} else {
		add_native(&splicer, drops_calls ? innermost : 0, innermost);
		add_script(&splicer, 0, true);
	}
	if (!scripts->spliced.count)
		return;
	walk->end = add_root(&splicer, thread, seen, idle != NO_FRAME);
	walk->count = min_u64(scripts->spliced.count, collector->options.max_frames);
	walk->end = walk->count < scripts->spliced.count ? WALK_FRAME_LIMIT : walk->end;
	walk->frames = array_reserve(&collector->frames, walk->count);
	memcpy(walk->frames, scripts->spliced.items, walk->count * sizeof *walk->frames);
}
