// The native frames that run Ruby's bytecode.
#include "sampler/runtimes/ruby/ruby.h"
#include "unwind/cfi/cfi.h"

// 0 outside the interpreter.
static uint64_t function_of(struct ruby *ruby, const struct process *process, const struct frame *frame)
{
	if (frame->place >> 32 != ruby->serial)
		return 0;
	uint64_t start = map_get(&ruby->functions, frame->place, 0);
	if (!start && (start = space_function_at(&process->space, frame->address)))
		map_put(&ruby->functions, frame->place, 0, start);
	return start;
}

bool ruby_is_evaluator(void *state, struct process *process, const struct frame *frame, UNUSED uint64_t size)
{
	struct ruby *ruby = state;
	return ruby->exec && function_of(ruby, process, frame) == ruby->exec;
}

// A stripped file may name neither function. The bytecode points into vm_exec_core, which only rb_vm_exec
// calls.
static void find_functions(struct ruby *ruby, const struct process *process, const struct walk *walk)
{
	const struct code_range *range = ruby->core ? NULL : space_find(&process->space, ruby->instruction);
	if (range && range->code->serial == ruby->serial)
		ruby->core = space_function_at(&process->space, ruby->instruction);
	for (size_t i = 0; i + 1 < walk->count && ruby->core && !ruby->exec; i++)
		if (function_of(ruby, process, &walk->frames[i]) == ruby->core)
			ruby->exec = function_of(ruby, process, &walk->frames[i + 1]);
}

// Ruby changes the context before the native stack, and frames that were read late may be any fiber's. A jump
// tag lies on the native stack of its context.
static bool are_of_another_fiber(const script_frames_t *frames, const struct walk *walk)
{
	enum { SMALLEST_FIBER_STACK = 128 << 10 };
	const struct script_frame *last = &frames->items[frames->count - 1];
	uint64_t tag = last->place ? 0 : last->instruction;
	uint64_t root = walk->end == WALK_WHOLE ? walk->frames[walk->count - 1].sp : 0;
	return tag && (tag + SMALLEST_FIBER_STACK < walk->frames[0].sp || (root && tag > root));
}

// Removes vm_exec_core and YJIT's code, and whatever lies between them and their rb_vm_exec.
void ruby_trim_walk(void *state, const struct process *process, const script_frames_t *frames,
                    struct walk *walk)
{
	struct ruby *ruby = state;
	size_t kept = 0;
	bool is_inside = false;
	find_functions(ruby, process, walk);
	if (are_of_another_fiber(frames, walk)) {
		walk->frames[0] = (struct frame){0};
		walk->count = 1;
		walk->end = WALK_NO_RULE;
		return;
	}
	for (size_t i = 0; i < walk->count; i++) {
		uint64_t function = function_of(ruby, process, &walk->frames[i]);
		is_inside = !walk->frames[i].place ||
		            (function && function != ruby->exec && (is_inside || function == ruby->core));
		if (!is_inside || !ruby->exec || i + 1 == walk->count)
			walk->frames[kept++] = walk->frames[i];
	}
	walk->count = kept;
}

// vm_exec_core keeps the PC in a register. The stack has many stale copies of it, so only unwinding tells.
bool ruby_is_at_instruction(void *state, const struct process *process, const struct observation *seen,
                            uint64_t instruction)
{
	enum { MOST_STEPS = 64 };
	const struct ruby *ruby = state;
	struct registers registers = seen->registers;
	bool is_interrupted = true;
	for (size_t steps = 0;; steps++) {
		uint64_t address = registers.value[REGISTER_PC] - !is_interrupted;
		const struct code_range *range = space_find(&process->space, address);
		if (!range || !range->code->image || steps == MOST_STEPS)
			return false;
		uint64_t function = function_of(state, process, &(struct frame){address, place_in(range, address)});
		if (function && function == ruby->core)
			break;
		if ((function && function == ruby->exec) ||
		    cfi_step(range->code->image, address - range->bias, &seen->memory, &registers, &is_interrupted) !=
		        EVALUATED)
			return false;
	}
	for (unsigned i = 0; i < REGISTER_COUNT; i++)
		if (register_is_known(&registers, i) && registers.value[i] == instruction)
			return true;
	return false;
}
