// From PHP's frames to script frames.
//
// A frame's instruction is stored only before a call or a possible error. Until then the engine has it in a
// register, and the JIT has it nowhere.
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

static void watch_for_jit(struct php *php, const struct process *process, const struct captured_frame *frame,
                          const struct registers *registers)
{
	const struct code_range *range = space_find(&process->space, registers->value[REGISTER_PC]);
	php->has_jit |= registers->value[FRAME_REGISTER] == frame->address && !(range && range->code->image);
}

static uint64_t innermost_instruction(struct php *php, const struct process *process,
                                      const struct captured_frame *frame, const struct registers *registers)
{
	if (!registers)
		return 0;
	watch_for_jit(php, process, frame, registers);
	bool has_frame = registers->value[FRAME_REGISTER] == frame->address;
	return php->has_jit ? 0 : has_frame ? registers->value[INSTRUCTION_REGISTER] : frame->words[1];
}

// A callee that needs the two registers saves them side by side. Copies further down the stack are stale.
static uint32_t saved_line(const struct php *php, const struct php_function *function, uint64_t frame,
                           const struct observation *seen)
{
	enum { FARTHEST = 4096 };
	uint64_t sp = seen->registers.value[REGISTER_SP], word, below = 0;
	uint32_t line = 0;
	for (uint64_t at = sp; at - sp < FARTHEST && stack_read(&seen->memory, at, &word); at += sizeof word) {
		uint32_t saved = below == frame ? line_at(php, function, word) : 0;
		if (saved)
			line = saved;
		below = word;
	}
	return line;
}

// The samples that find a function running are a fair draw of its lines, so each stands until the next.
static void find_line(void *state, struct thread *thread, const struct captured_frame *captured,
                      const struct observation *seen, struct script_frame *frame)
{
	struct php *php = state;
	const struct php_function *function =
	    script_function_of(captured) ? php_function_of(php, thread, captured, 0, false) : NULL;
	watch_for_jit(php, thread->process, captured, &seen->registers);
	if (!function || (frame->place ^ script_place(function->id, 0)) >> SCRIPT_LINE_BITS)
		return;
	uint32_t line = line_at(php, function, seen->registers.value[INSTRUCTION_REGISTER])
	                    ?: saved_line(php, function, captured->address, seen);
	if (line)
		map_put(&php->sampled_lines, function->id, 0, line);
	frame->place =
	    script_place(function->id, php->has_jit ? 0 : (uint32_t)map_get(&php->sampled_lines, function->id, 0));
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

static bool is_evaluator(void *state, struct process *process, const struct frame *frame, UNUSED uint64_t size)
{
	static const char *const evaluators[] = {"execute_ex", NULL};
	const struct php *php = state;
	return frame->place >> 32 == php->serial &&
	       script_kind_of_frame(process, frame, evaluators) == NATIVE_EVALUATOR;
}

static void release(void *state)
{
	struct php *php = state;
	php_free_functions(php);
	map_free(&php->sampled_lines);
	free(php);
}

static const struct interpreter interpreter = {php_detect, name_frames, is_evaluator, "execute_ex",
                                               .find_line = find_line};

const struct runtime_reader php_reader = {.release = release, .interpreter = &interpreter};
