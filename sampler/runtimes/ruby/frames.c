// From CRuby's control frames to script frames.
//
// Each call of rb_vm_exec runs a frame with the FINISH flag and the Ruby methods that it calls. A method that
// is written in C has a control frame too, but its native frame already shows it.
//
// A last frame, which is not shown, has the context's innermost jump tag in place of an instruction.
#include "sampler/runtimes/ruby/ruby.h"

// Ruby also pushes frames that run nothing: at the bottom of a stack, and to name a file that it loads.
static bool runs_bytecode(const struct ruby_layout *layout, const struct captured_frame *frame)
{
	uint64_t pc = frame->words[1], flags = frame->words[2];
	return !(flags & layout->native_flag) && (flags & layout->kind_mask) != layout->dummy_kind &&
	       (pc || !(flags & layout->finish_flag));
}

static bool is_in_module(const struct process *process, const struct registers *registers)
{
	const struct code_range *range = space_find(&process->space, registers->value[REGISTER_PC]);
	return range && range->code->image;
}

static bool name_frames(void *state, struct thread *thread, const struct captured_frame *captured, size_t count,
                        const struct registers *registers, script_frames_t *frames)
{
	struct ruby *ruby = state;
	uint64_t identity = 0;
	size_t unknown = 0;
	ruby->now = clock_now();
	// Unless the stack was cut, the context comes last, and is not in the array.
	bool has_context =
	    count > 1 && captured[count - 1].address != captured[count - 2].address + ruby->layout->frame_size;
	count -= has_context;
	for (const struct captured_frame *each = captured; each < captured + count; each++) {
		uint64_t pc = each->words[1];
		identity = each > captured && each->words[0] == each[-1].words[0] ? identity : each->identity;
		if (!runs_bytecode(ruby->layout, each))
			continue;
		const struct ruby_iseq *iseq = ruby_iseq_at(ruby, thread, script_function_of(each), identity, pc);
		bool is_entry = each->words[2] & ruby->layout->finish_flag;
		// Read from outside, a C method's frame may have the flags of a later one.
		if (!iseq && !pc)
			continue;
		// YJIT stores the PC only before a call.
		if (iseq && !ruby_iseq_has(iseq, pc) && each > captured)
			return false;
		// A frame that has not begun may have no rb_vm_exec yet, so it is left to its caller.
		if (iseq && pc == iseq->bytecode && each == captured && registers &&
		    is_in_module(thread->process, registers))
			continue;
		unknown += !iseq;
		array_push(frames, {iseq ? script_place(iseq->function, ruby_line_at(iseq, pc)) : script_place(0, 0),
		                    pc, .is_entry = is_entry});
	}
	bool makes_sense = !unknown || unknown < frames->count;
	if (has_context && frames->count)
		array_push(frames, {.instruction = captured[count].words[2]});
	return makes_sense;
}

static void release(void *state)
{
	struct ruby *ruby = state;
	ruby_free_iseqs(ruby);
	map_free(&ruby->functions);
	free(ruby);
}

static const struct interpreter interpreter = {ruby_detect,
                                               name_frames,
                                               ruby_is_evaluator,
                                               .jit_fallback = &ruby_yjit_fallback,
                                               .trim_walk = ruby_trim_walk,
                                               .is_at_instruction = ruby_is_at_instruction};

const struct runtime_reader ruby_reader = {.release = release, .interpreter = &interpreter};
