// From CPython's frames to script frames.
//
// Up to 3.10, each has a native frame of its own. From 3.11, calls between Python functions share one: in 3.11
// the outermost is marked, and from 3.12 a frame without code lies below it, on the native stack.
#include "sampler/runtimes/python/python.h"

#define YOUNG_THREAD (250 * MILLISECOND)

static uint32_t line_at(const struct python_code *code, uint64_t offset)
{
	size_t count = array_count_up_to(&code->lines, offset);
	// What the compiler has added, such as a loop's jump, goes with the line before.
	while (count && !code->lines.items[count - 1].line)
		count--;
	return count ? code->lines.items[count - 1].line : 0;
}

// Fails if its instruction is not one of its code.
static bool place_frame(const struct python *python, const struct thread *thread,
                        const struct captured_frame *captured, struct python_code *code,
                        struct script_frame *frame)
{
	const struct python_layout *layout = &python->layout;
	uint64_t instruction = captured->words[1];
	if (layout->minor < 11) {
		int32_t index = (int32_t)(instruction >> layout->instruction % 8 * 8);
		instruction = code->bytecode + (uint64_t)(index < 0 ? 0 : index) * (layout->minor == 10 ? 2 : 1);
	}
	// Up to 3.12, a frame that has not begun points before its first instruction.
	if (instruction + 2 == code->bytecode)
		return true;
	uint64_t offset = python_find_instruction(python, thread, script_function_of(captured), code, instruction);
	// The interpreter's own glue never gets that far, and a function's set-up is its caller's.
	if (offset >= code->first_traceable)
		frame->place = script_place(code->function, line_at(code, offset));
	frame->instruction = instruction;
	return offset < code->size;
}

uint64_t python_place_of(struct python *python, struct thread *thread, uint64_t code, uint64_t instruction)
{
	struct python_code *known = python_code_at(python, thread, code, 0);
	struct script_frame frame = {known ? script_place(known->function, 0) : 0};
	struct captured_frame captured = {.words = {code, instruction}};
	return known && (!instruction || place_frame(python, thread, &captured, known, &frame)) ? frame.place : 0;
}

static bool name_frames(void *state, struct thread *thread, const struct captured_frame *captured, size_t count,
                        UNUSED const struct registers *registers, script_frames_t *frames)
{
	struct python *python = state;
	const struct python_layout *layout = &python->layout;
	uint64_t identity = 0;
	size_t unknown = 0, named = 0;
	python->now = clock_now();
	// A brief thread would be gone before names are next refreshed.
	if (!thread->named_by_runtime && python->now - thread->logged.begin < YOUNG_THREAD)
		python_name_thread(&state, thread);
	for (const struct captured_frame *each = captured; each < captured + count; each++) {
		bool is_marked = layout->minor < 11 ||
		                 (uint8_t)(each->words[2] >> layout->entry_mark % 8 * 8) >= layout->least_entry_mark;
		if (layout->minor >= 12 && is_marked) {
			// From 3.15 one more lies at the bottom, inside the thread's state.
			if (layout->minor < 15 || each + 1 < captured + count)
				array_push(frames, {.anchor = each->address, .is_entry = true});
			continue;
		}
		identity = each > captured && each->words[0] == each[-1].words[0] ? identity : each->identity;
		struct python_code *code = python_code_at(python, thread, script_function_of(each), identity);
		struct script_frame frame = {code ? 0 : script_place(0, 0), .is_entry = is_marked};
		// The innermost may be in the making.
		if (code && !place_frame(python, thread, each, code, &frame) && each > captured)
			return false;
		*(code ? &named : &unknown) += 1;
		array_push(frames, frame);
	}
	return !unknown || named;
}

// In a stripped file, the evaluator's cold part has no name, but it has the same frame.
static bool is_evaluator(void *state, struct process *process, const struct frame *frame, uint64_t size)
{
	enum { LEAST_TELLING_SIZE = 128 };
	static const char *const evaluators[] = {"_PyEval_EvalFrameDefault", "_TAIL_CALL_", NULL};
	struct python *python = state;
	if (frame->place >> 32 != python->serial)
		return false;
	enum native_kind kind = script_kind_of_frame(process, frame, evaluators);
	if (kind == NATIVE_EVALUATOR && size >= LEAST_TELLING_SIZE)
		python->evaluator_size = size;
	return kind == NATIVE_EVALUATOR ||
	       (kind == NATIVE_UNNAMED && size && size == python->evaluator_size && python->layout.minor < 12);
}

static void release(void *state)
{
	struct python *python = state;
	python_free_codes(python);
	map_free(&python->object_kinds);
	map_free(&python->key_positions);
	python_view_free(&python->view);
	python_free_tasks(python->tasks);
	free(python);
}

static const struct interpreter interpreter = {python_detect, name_frames, is_evaluator,
                                               "_PyEval_EvalFrameDefault"};

const struct runtime_reader python_reader = {python_explain_wait,
                                             release,
                                             .name_thread = python_name_thread,
                                             .list_tasks = python_list_tasks,
                                             .interpreter = &interpreter,
                                             .find_gil_holder = python_find_gil_holder};
