// From PHP's frames to script frames.
//
// A frame's instruction is stored only before a call or a possible error. Until then the engine has it in a
// register, and the JIT has it nowhere.
#include "base/text.h"
#include "sampler/runtimes/php/php.h"

#if defined(__x86_64__)
enum { FRAME_REGISTER = 14, INSTRUCTION_REGISTER = 15 };
#else
enum { FRAME_REGISTER = 27, INSTRUCTION_REGISTER = 28 };
#endif

static uint32_t line_at(const struct php *php, const struct php_function *function, uint64_t instruction)
{
	uint64_t index = (instruction - function->instructions) / php->layout->instruction_size;
	return index < function->lines.count ? function->lines.items[index] : 0;
}

static uint64_t innermost_instruction(struct php *php, const struct process *process,
                                      const struct captured_frame *frame, const struct registers *registers)
{
	if (!registers)
		return 0;
	const struct code_range *range = space_find(&process->space, registers->value[REGISTER_PC]);
	bool has_frame = registers->value[FRAME_REGISTER] == frame->address;
	php->has_jit |= has_frame && !(range && range->code->image);
	return php->has_jit ? 0 : has_frame ? registers->value[INSTRUCTION_REGISTER] : frame->words[1];
}

static bool name_frames(void *state, struct thread *thread, const struct captured_frame *captured, size_t count,
                        const struct registers *registers, script_frames_t *frames)
{
	struct php *php = state;
	uint64_t identity = 0;
	size_t unknown = 0, named = 0;
	php->now = clock_now();
	for (const struct captured_frame *each = captured; each < captured + count; each++) {
		// The engine puts frames without a function between others.
		if (!script_function_of(each))
			continue;
		bool is_innermost = each == captured;
		identity = !is_innermost && each->words[0] == each[-1].words[0] ? identity : each->identity;
		uint64_t instruction =
		    is_innermost ? innermost_instruction(php, thread->process, each, registers) : each->words[1];
		const struct php_function *function = php_function_of(php, thread, each, identity, false);
		if (function && !function->is_internal && !identity && !line_at(php, function, instruction))
			function = php_function_of(php, thread, each, identity, true);
		bool is_internal = function && function->is_internal;
		*(function ? &named : &unknown) += 1;
		array_push(frames, {function ? script_place(function->id, line_at(php, function, instruction))
		                             : script_place(0, 0),
		                    .is_entry = !is_internal && each->words[2] & php->layout->entry_flag});
	}
	return !unknown || named;
}

static bool is_evaluator(void *state, const struct process *process, const struct frame *frame,
                         UNUSED uint64_t size)
{
	enum { OTHER = 1, EVALUATOR };
	struct php *php = state;
	if (frame->place >> 32 != php->serial)
		return false;
	uint64_t kind = map_get(&php->frame_kinds, frame->place, 0);
	if (!kind) {
		kind = text_starts_with(process_symbol_of_frame(process, frame), "execute_ex") ? EVALUATOR : OTHER;
		map_put(&php->frame_kinds, frame->place, 0, kind);
	}
	return kind == EVALUATOR;
}

static void release(void *state)
{
	struct php *php = state;
	php_free_functions(php);
	map_free(&php->frame_kinds);
	free(php);
}

static const struct interpreter interpreter = {php_detect, name_frames, is_evaluator, "execute_ex"};

const struct runtime_reader php_reader = {.release = release, .interpreter = &interpreter};
