// Every frame restores all registers, since main keeps its CFA in ECX or behind EBP, and the PLT computes it
// from the PC.
#include "unwind/i386/walk.h"

#include "unwind/i386/row.h"

static struct registers renumber(const struct registers *wide)
{
	static const uint8_t wide_number[I386_REGISTERS] = {REGISTER_RAX, REGISTER_RCX, REGISTER_RDX,
	                                                    REGISTER_RBX, REGISTER_SP,  REGISTER_FP,
	                                                    REGISTER_RSI, REGISTER_RDI, REGISTER_PC};
	struct registers registers = {0};
	for (unsigned i = 0; i < I386_REGISTERS; i++)
		if (register_is_known(wide, wide_number[i]))
			register_set(&registers, i, (uint32_t)wide->value[wide_number[i]]);
	return registers;
}

// Leaves out the load.
static enum evaluation locate(struct i386_value value, const struct expression_inputs *inputs, uint64_t *sum)
{
	if (value.base != BASE_CFA && !register_is_known(inputs->registers, value.base))
		return value.base == BASE_UNKNOWN ? EVALUATION_INVALID : EVALUATION_LACKS_REGISTER;
	*sum = (uint32_t)((value.base == BASE_CFA ? inputs->cfa : inputs->registers->value[value.base]) +
	                  value.offset);
	return EVALUATED;
}

static enum evaluation evaluate(struct i386_value value, const struct expression_inputs *inputs,
                                uint64_t *result)
{
	enum evaluation status = locate(value, inputs, result);
	if (status != EVALUATED || !value.is_loaded)
		return status;
	if (!i386_stack_read(inputs->memory, (uint32_t)*result, result))
		return EVALUATION_LACKS_MEMORY;
	*result += value.addend;
	return EVALUATED;
}

static enum evaluation restore(const struct i386_row *row, unsigned number,
                               const struct expression_inputs *inputs, uint64_t *result)
{
	if (row->expressions[number].count)
		return expression_contents(row->expressions[number], inputs, result);
	struct i386_value value = row->registers[number];
	// There is no red zone, so a slot below SP has been popped into its register already.
	if (value.is_loaded && number != I386_PC && number != I386_SP &&
	    locate(value, inputs, result) == EVALUATED && *result < inputs->registers->value[I386_SP])
		value = (struct i386_value){(uint8_t)number};
	return evaluate(value, inputs, result);
}

// Turns a frame's registers into its caller's. They are left alone on failure.
static enum evaluation step(const struct i386_row *row, const struct stack_memory *memory,
                            struct registers *registers)
{
	struct expression_inputs inputs = {registers, memory, .is_i386 = true};
	uint64_t cfa = 0, values[I386_REGISTERS], known = 0;
	enum evaluation status = row->cfa_expression.count ? expression_value(row->cfa_expression, &inputs, &cfa)
	                                                   : evaluate(row->cfa, &inputs, &cfa);
	if (status != EVALUATED)
		return status;
	inputs.cfa = (uint32_t)cfa;
	// vfork keeps its return address in a register, and has an empty frame.
	if (row->kind != I386_ROW_SIGNAL &&
	    inputs.cfa < registers->value[I386_SP] + row->registers[I386_PC].is_loaded)
		return EVALUATION_INVALID;
	for (unsigned i = 0; i < I386_REGISTERS; i++) {
		values[i] = 0;
		status = restore(row, i, &inputs, &values[i]);
		if (status == EVALUATED)
			known |= REGISTER_BIT(i);
		else if (i == I386_SP || i == I386_PC)
			return status;
	}
	for (unsigned i = 0; i < I386_REGISTERS; i++)
		registers->value[i] = (uint32_t)values[i];
	registers->known = known;
	return EVALUATED;
}

static bool is_return_point(const struct space *space, uint64_t pc)
{
	const struct code_range *range = space_find(space, pc - 1);
	return range && i386_row_at(range->code, pc - range->bias, true)->kind != I386_ROW_FALSE_RETURN;
}

// The CFI of glibc's memcpy and memchr, among others, is wrong at some instructions. Where a step finds no
// caller, the instructions get their say.
static enum evaluation step_from_interrupt(const struct space *space, const struct code_range *range,
                                           const struct i386_row *row, const struct stack_memory *memory,
                                           struct registers *registers)
{
	struct registers decoded = *registers;
	enum evaluation status = step(row, memory, registers);
	if (status == EVALUATED && is_return_point(space, registers->value[I386_PC]))
		return status;
	row = i386_row_without_cfi(range->code, decoded.value[I386_PC] - range->bias);
	if (row->kind != I386_ROW_CALL || step(row, memory, &decoded) != EVALUATED)
		return status;
	*registers = decoded;
	return EVALUATED;
}

// `certain` gets the number of frames up to the first whose caller is a guess, or stays 0.
static enum walk_end add_frames(struct walk *walk, const struct space *space, struct registers registers,
                                const struct stack_memory *memory, size_t *certain)
{
	static const enum walk_end end_of[] = {
	    [EVALUATION_LACKS_REGISTER] = WALK_LACKS_REGISTER,
	    [EVALUATION_LACKS_MEMORY] = WALK_PAST_COPY,
	    [EVALUATION_INVALID] = WALK_NO_RULE,
	};
	for (bool is_return_address = walk->starts_at_call; walk->count < walk->most;) {
		uint64_t pc = registers.value[I386_PC], address = pc - is_return_address;
		const struct code_range *range = space_find(space, address);
		const struct i386_row *row =
		    range ? i386_row_at(range->code, pc - range->bias, is_return_address) : NULL;
		if (row && row->kind == I386_ROW_FALSE_RETURN && walk->count)
			return WALK_NO_RULE;
		if (row && row->is_trampoline)
			address = pc;
		walk->last_sp = registers.value[I386_SP];
		walk->frames[walk->count++] =
		    (struct frame){address, range ? place_in(range, address) : 0, walk->last_sp};
		if (!row || row->kind == I386_ROW_NONE || row->kind == I386_ROW_FALSE_RETURN)
			return WALK_NO_RULE;
		if (row->kind == I386_ROW_ROOT)
			return WALK_WHOLE;
		if (row->kind == I386_ROW_GUESS && !*certain)
			*certain = walk->count;
		bool was_signal = row->kind == I386_ROW_SIGNAL;
		enum evaluation status = is_return_address || was_signal
		                             ? step(row, memory, &registers)
		                             : step_from_interrupt(space, range, row, memory, &registers);
		if (status != EVALUATED)
			return end_of[status];
		// A zero is as likely to come from wrong CFI as to end a hand-made stack.
		if (!registers.value[I386_PC])
			return WALK_NO_RULE;
		is_return_address = !was_signal;
	}
	return WALK_FRAME_LIMIT;
}

void i386_walk_stack(struct walk *walk, const struct space *space, const struct registers *registers,
                     const struct stack_memory *memory)
{
	size_t certain = 0;
	walk->count = 0;
	walk->end = add_frames(walk, space, renumber(registers), memory, &certain);
	// A guess stands only if the walk then reaches the root or the frame limit.
	if (certain && walk->end != WALK_WHOLE && walk->end != WALK_FRAME_LIMIT)
		walk->count = certain;
}
