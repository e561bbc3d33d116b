#include "unwind/cfi/expression.h"

#include <dwarf.h>

#include "unwind/arch/i386.h"

enum { STACK_DEPTH = 32, MOST_STEPS = 256 };

struct evaluator {
	const struct expression_inputs *inputs;
	uint64_t stack[STACK_DEPTH];
	size_t depth;
	enum evaluation status;
};

static uint64_t stop(struct evaluator *evaluator, enum evaluation why)
{
	if (evaluator->status == EVALUATED)
		evaluator->status = why;
	return 0;
}

static uint64_t peek(struct evaluator *evaluator, uint64_t below_top)
{
	return below_top < evaluator->depth ? evaluator->stack[evaluator->depth - 1 - below_top]
	                                    : stop(evaluator, EVALUATION_INVALID);
}

static uint64_t pop(struct evaluator *evaluator)
{
	return evaluator->depth ? evaluator->stack[--evaluator->depth] : stop(evaluator, EVALUATION_INVALID);
}

static void push(struct evaluator *evaluator, uint64_t value)
{
	if (evaluator->depth < STACK_DEPTH)
		evaluator->stack[evaluator->depth++] = value;
	else
		stop(evaluator, EVALUATION_INVALID);
}

static uint64_t read_register(struct evaluator *evaluator, uint64_t number)
{
	const struct registers *registers = evaluator->inputs->registers;
	return register_is_known(registers, number) ? registers->value[number]
	                                            : stop(evaluator, EVALUATION_LACKS_REGISTER);
}

static bool read_word(const struct expression_inputs *inputs, uint64_t address, uint64_t *word)
{
	return inputs->is_i386 ? i386_stack_read(inputs->memory, (uint32_t)address, word)
	                       : stack_read(inputs->memory, address, word);
}

static uint64_t read_memory(struct evaluator *evaluator, uint64_t address, uint64_t size)
{
	uint64_t word;
	if (!read_word(evaluator->inputs, address, &word))
		return stop(evaluator, EVALUATION_LACKS_MEMORY);
	return size < sizeof word ? word & ((UINT64_C(1) << 8 * size) - 1) : word;
}

static uint64_t combine(struct evaluator *evaluator, uint8_t operation)
{
	uint64_t b = pop(evaluator), a = pop(evaluator);
	switch (operation) {
	case DW_OP_plus: return a + b;
	case DW_OP_minus: return a - b;
	case DW_OP_mul: return a * b;
	case DW_OP_div:
		return (int64_t)b > 0 ? (uint64_t)((int64_t)a / (int64_t)b) : stop(evaluator, EVALUATION_INVALID);
	case DW_OP_mod: return b ? a % b : stop(evaluator, EVALUATION_INVALID);
	case DW_OP_and: return a & b;
	case DW_OP_or: return a | b;
	case DW_OP_xor: return a ^ b;
	case DW_OP_shl: return b < 64 ? a << b : 0;
	case DW_OP_shr: return b < 64 ? a >> b : 0;
	case DW_OP_shra: return (uint64_t)((int64_t)a >> min_u64(b, 63));
	case DW_OP_eq: return a == b;
	case DW_OP_ne: return a != b;
	case DW_OP_lt: return (int64_t)a < (int64_t)b;
	case DW_OP_le: return (int64_t)a <= (int64_t)b;
	case DW_OP_gt: return (int64_t)a > (int64_t)b;
	case DW_OP_ge: return (int64_t)a >= (int64_t)b;
	default: return stop(evaluator, EVALUATION_INVALID);
	}
}

// The value that an operation leaves on top, after taking its operands off.
static uint64_t compute(struct evaluator *evaluator, const Dwarf_Op *operation)
{
	switch (operation->atom) {
	case DW_OP_lit0 ... DW_OP_lit31: return (uint64_t)operation->atom - DW_OP_lit0;
	case DW_OP_const1u ... DW_OP_consts: return operation->number;
	case DW_OP_breg0 ... DW_OP_breg31:
		return read_register(evaluator, (uint64_t)operation->atom - DW_OP_breg0) + operation->number;
	case DW_OP_bregx: return read_register(evaluator, operation->number) + operation->number2;
	case DW_OP_regx: return read_register(evaluator, operation->number);
	case DW_OP_call_frame_cfa: return evaluator->inputs->cfa;
	case DW_OP_dup: return peek(evaluator, 0);
	case DW_OP_over: return peek(evaluator, 1);
	case DW_OP_pick: return peek(evaluator, operation->number);
	case DW_OP_deref: return read_memory(evaluator, pop(evaluator), WORD);
	case DW_OP_deref_size: return read_memory(evaluator, pop(evaluator), operation->number);
	case DW_OP_plus_uconst: return pop(evaluator) + operation->number;
	case DW_OP_neg: return -pop(evaluator);
	case DW_OP_not: return ~pop(evaluator);
	default: return combine(evaluator, operation->atom);
	}
}

// A branch counts bytes from the end of its own three.
static size_t branch_target(struct expression expression, const Dwarf_Op *branch)
{
	uint64_t offset = branch->offset + 3 + (uint64_t)(int16_t)branch->number;
	size_t index = 0;
	while (index < expression.count && expression.operations[index].offset != offset)
		index++;
	return index;
}

enum evaluation expression_value(struct expression expression, const struct expression_inputs *inputs,
                                 uint64_t *value)
{
	struct evaluator evaluator = {.inputs = inputs};
	for (size_t next = 0, steps = 0; next < expression.count && evaluator.status == EVALUATED; steps++) {
		const Dwarf_Op *operation = &expression.operations[next++];
		if (steps == MOST_STEPS)
			return EVALUATION_INVALID;
		switch (operation->atom) {
		case DW_OP_nop:
		case DW_OP_stack_value: break;
		case DW_OP_drop: pop(&evaluator); break;
		case DW_OP_swap: {
			uint64_t top = pop(&evaluator), second = pop(&evaluator);
			push(&evaluator, top);
			push(&evaluator, second);
			break;
		}
		case DW_OP_skip:
		case DW_OP_bra:
			if (operation->atom == DW_OP_skip || pop(&evaluator))
				next = branch_target(expression, operation);
			break;
		default: push(&evaluator, compute(&evaluator, operation));
		}
	}
	*value = pop(&evaluator);
	return evaluator.status;
}

enum evaluation expression_contents(struct expression expression, const struct expression_inputs *inputs,
                                    uint64_t *value)
{
	enum evaluation status = expression_value(expression, inputs, value);
	if (status != EVALUATED)
		return status;
	uint8_t last = expression.operations[expression.count - 1].atom;
	if (last == DW_OP_stack_value || last == DW_OP_regx)
		return EVALUATED;
	return read_word(inputs, *value, value) ? EVALUATED : EVALUATION_LACKS_MEMORY;
}
