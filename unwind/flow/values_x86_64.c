#include "unwind/flow/values_x86_64.h"

static const struct value unknown = {NO_TERM};

static bool is_same(struct value a, struct value b)
{
	return a.term != NO_TERM && a.term == b.term && a.offset == b.offset;
}

static bool is_callee_saved(int number)
{
	return number >= 0 && number < GENERAL_REGISTERS && (CALLEE_SAVED_REGISTERS >> number & 1);
}

// DWARF's number of a general register of 64 bits, or -1.
static int number_of(ZydisRegister name)
{
	static const int first_eight[] = {REGISTER_RAX, REGISTER_RCX, REGISTER_RDX, REGISTER_RBX,
	                                  REGISTER_SP,  REGISTER_FP,  REGISTER_RSI, REGISTER_RDI};
	int index = (int)name - ZYDIS_REGISTER_RAX;
	return index < 0 || index >= GENERAL_REGISTERS ? -1 : index < REGISTER_R8 ? first_eight[index] : index;
}

static int register_in(const ZydisDecodedOperand *operand)
{
	return operand->type == ZYDIS_OPERAND_TYPE_REGISTER ? number_of(operand->reg.value) : -1;
}

static struct value address_in(const struct values *values, const ZydisDecodedOperand *operand)
{
	if (operand->type != ZYDIS_OPERAND_TYPE_MEMORY || operand->mem.index != ZYDIS_REGISTER_NONE ||
	    operand->mem.segment == ZYDIS_REGISTER_FS || operand->mem.segment == ZYDIS_REGISTER_GS)
		return unknown;
	int base = number_of(operand->mem.base);
	return base < 0 ? unknown : value_plus(values->registers[base], operand->mem.disp.value);
}

static struct value new_term(terms_t *terms, struct value address)
{
	array_push(terms, address);
	return (struct value){GENERAL_REGISTERS + (int32_t)terms->count - 1, 0};
}

static struct value loaded_from(const terms_t *terms, struct value value)
{
	return value.term >= GENERAL_REGISTERS ? terms->items[value.term - GENERAL_REGISTERS] : unknown;
}

static struct value load(const struct values *values, terms_t *terms, struct value address)
{
	for (unsigned i = 0; i < values->store_count; i++)
		if (is_same(values->stores[i].address, address))
			return values->stores[i].value;
	return address.term == NO_TERM ? unknown : new_term(terms, address);
}

static void store(struct values *values, struct value address, struct value value)
{
	unsigned kept = 0;
	for (unsigned i = 0; i < values->store_count; i++)
		if (!is_same(values->stores[i].address, address))
			values->stores[kept++] = values->stores[i];
	bool is_on_stack = address.term == REGISTER_SP || address.term == values->registers[REGISTER_SP].term;
	// A tail call pushes again what was just popped.
	bool is_pushed_again = value.term >= GENERAL_REGISTERS && is_same(address, values->registers[REGISTER_SP]);
	bool matters =
	    value.term == REGISTER_SP || ((is_callee_saved(value.term) || is_pushed_again) && !value.offset);
	if (is_on_stack && matters && kept < MOST_STORES)
		values->stores[kept++] = (struct store){address, value};
	values->store_count = kept;
}

static struct value pop(struct values *values, terms_t *terms)
{
	struct value *sp = &values->registers[REGISTER_SP], value = load(values, terms, *sp);
	store(values, *sp, unknown);
	*sp = value_plus(*sp, WORD);
	return value;
}

static struct value read_operand(const struct values *values, terms_t *terms,
                                 const ZydisDecodedOperand *operand)
{
	int number = register_in(operand);
	return number >= 0           ? values->registers[number]
	       : operand->size == 64 ? load(values, terms, address_in(values, operand))
	                             : unknown;
}

static void write_operand(struct values *values, const ZydisDecodedOperand *operand, struct value value)
{
	if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY) {
		store(values, address_in(values, operand), value);
	} else if (operand->type == ZYDIS_OPERAND_TYPE_REGISTER) {
		int whole = number_of(ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, operand->reg.value));
		if (whole >= 0)
			values->registers[whole] = whole == register_in(operand) ? value : unknown;
	}
}

void values_start(struct values *values)
{
	values->store_count = 0;
	for (int i = 0; i < GENERAL_REGISTERS; i++)
		values->registers[i] = (struct value){i, 0};
}

// Returns false for an instruction whose results are not followed.
static bool apply_known(struct values *values, terms_t *terms, const struct decoded *instruction)
{
	const ZydisDecodedOperand *first = &instruction->operands[0], *second = &instruction->operands[1];
	struct value *registers = values->registers, *sp = &registers[REGISTER_SP], value;
	ZydisMnemonic mnemonic = instruction->info.mnemonic;
	switch (mnemonic) {
	case ZYDIS_MNEMONIC_PUSH:
	case ZYDIS_MNEMONIC_PUSHFQ:
		value = register_in(first) >= 0 && mnemonic == ZYDIS_MNEMONIC_PUSH ? registers[register_in(first)]
		                                                                   : unknown;
		*sp = value_plus(*sp, -WORD);
		store(values, *sp, value);
		return true;
	case ZYDIS_MNEMONIC_POP: write_operand(values, first, pop(values, terms)); return true;
	case ZYDIS_MNEMONIC_POPFQ: pop(values, terms); return true;
	case ZYDIS_MNEMONIC_LEAVE:
		*sp = registers[REGISTER_FP];
		registers[REGISTER_FP] = pop(values, terms);
		return true;
	case ZYDIS_MNEMONIC_MOV: write_operand(values, first, read_operand(values, terms, second)); return true;
	case ZYDIS_MNEMONIC_LEA: write_operand(values, first, address_in(values, second)); return true;
	case ZYDIS_MNEMONIC_XCHG:
		value = read_operand(values, terms, first);
		write_operand(values, first, read_operand(values, terms, second));
		write_operand(values, second, value);
		return true;
	case ZYDIS_MNEMONIC_ADD:
	case ZYDIS_MNEMONIC_SUB:
		if (register_in(first) < 0 || second->type != ZYDIS_OPERAND_TYPE_IMMEDIATE)
			return false;
		write_operand(values, first,
		              value_plus(registers[register_in(first)],
		                         mnemonic == ZYDIS_MNEMONIC_ADD ? second->imm.value.s : -second->imm.value.s));
		return true;
	case ZYDIS_MNEMONIC_CMP:
		// A loop that probes the stack ends when SP equals a register.
		if (register_in(first) == REGISTER_SP && register_in(second) >= 0)
			*sp = registers[register_in(second)];
		return true;
	case ZYDIS_MNEMONIC_CALL:
		for (int i = 0; i < GENERAL_REGISTERS; i++)
			if (i != REGISTER_SP && !is_callee_saved(i))
				registers[i] = unknown;
		return true;
	case ZYDIS_MNEMONIC_SYSCALL: registers[REGISTER_RAX] = unknown; return false;
	default: return false;
	}
}

void values_apply(struct values *values, terms_t *terms, const struct decoded *instruction)
{
	if (!apply_known(values, terms, instruction))
		for (unsigned i = 0; i < instruction->info.operand_count; i++)
			if (instruction->operands[i].actions & ZYDIS_OPERAND_ACTION_MASK_WRITE)
				write_operand(values, &instruction->operands[i], unknown);
	// What is stored from here on can be found again by the new SP.
	if (values->registers[REGISTER_SP].term == NO_TERM)
		values->registers[REGISTER_SP] = new_term(terms, unknown);
}

bool values_jump_returns(const struct values *values, const terms_t *terms, const struct decoded *jump)
{
	int number = register_in(&jump->operands[0]);
	return number >= 0 && !values->registers[number].offset &&
	       is_same(value_plus(loaded_from(terms, values->registers[number]), WORD),
	               values->registers[REGISTER_SP]);
}

static int32_t slot_at(struct value address, struct value cfa)
{
	return address.term == cfa.term && address.offset < cfa.offset - WORD ? address.offset - cfa.offset
	                                                                      : SLOT_LOST;
}

bool values_frame_at_start(const struct values *values, const terms_t *terms, struct value cfa,
                           struct traced_frame *frame)
{
	bool is_loaded = cfa.term >= GENERAL_REGISTERS;
	struct value base = is_loaded ? loaded_from(terms, cfa) : (struct value){cfa.term, 0};
	if (base.term == NO_TERM || base.term >= GENERAL_REGISTERS ||
	    (cfa.term == REGISTER_SP && cfa.offset < WORD))
		return false;
	*frame = (struct traced_frame){(uint8_t)base.term, is_loaded, false, base.offset, cfa.offset};
	for (int i = 0; i < GENERAL_REGISTERS; i++) {
		struct value value = values->registers[i];
		if (is_callee_saved(i) && !is_same(value, (struct value){i, 0}))
			frame->slots[i] = value.offset ? SLOT_LOST : slot_at(loaded_from(terms, value), cfa);
	}
	return true;
}

static bool find_base(const struct values *values, struct traced_frame *frame)
{
	const struct value *registers = values->registers, sp = registers[REGISTER_SP];
	// On another path, an alloca may have moved SP.
	bool has_record =
	    frame->slots[REGISTER_FP] < 0 &&
	    is_same(registers[REGISTER_FP], (struct value){REGISTER_SP, frame->slots[REGISTER_FP] + WORD});
	int base = has_record ? REGISTER_FP : sp.term == REGISTER_SP ? REGISTER_SP : -1;
	for (unsigned i = 0; base < 0 && i < values->store_count; i++) {
		const struct store *kept = &values->stores[i];
		if (kept->value.term == REGISTER_SP && kept->address.term == sp.term) {
			frame->base = REGISTER_SP;
			frame->is_loaded = true;
			frame->load_offset = kept->address.offset - sp.offset;
			frame->cfa_offset = WORD - kept->value.offset;
			return true;
		}
	}
	for (int i = 0; base < 0 && i < GENERAL_REGISTERS; i++)
		if (registers[i].term == REGISTER_SP)
			base = i;
	if (base < 0)
		return false;
	frame->base = (uint8_t)base;
	frame->cfa_offset = WORD - registers[base].offset;
	return true;
}

bool values_frame_at_end(const struct values *values, struct traced_frame *frame)
{
	*frame = (struct traced_frame){0};
	for (int i = 0; i < GENERAL_REGISTERS; i++)
		if (is_callee_saved(i) && !is_same(values->registers[i], (struct value){i, 0}))
			frame->slots[i] = SLOT_LOST;
	// The first copy is the one that the function keeps for its caller.
	for (unsigned i = values->store_count; i > 0; i--) {
		const struct store *kept = &values->stores[i - 1];
		int32_t slot = slot_at(kept->address, (struct value){REGISTER_SP, WORD});
		if (is_callee_saved(kept->value.term) && slot != SLOT_LOST)
			frame->slots[kept->value.term] = slot;
	}
	return find_base(values, frame);
}
