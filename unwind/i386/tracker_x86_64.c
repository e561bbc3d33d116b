#include "unwind/i386/tracker.h"

enum { NO_REGISTER = -1 };

static const struct i386_value unknown = {BASE_UNKNOWN};

struct i386_tracker i386_tracker_start(void)
{
	struct i386_tracker tracker = {0};
	for (unsigned i = 0; i < I386_PC; i++)
		tracker.registers[i].base = (uint8_t)i;
	return tracker;
}

// Zydis lists the registers in DWARF's order.
static int number_of(ZydisRegister name)
{
	int number = (int)ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, name) - ZYDIS_REGISTER_RAX;
	return number >= 0 && number < I386_PC ? number : NO_REGISTER;
}

static struct i386_value contents_of(const struct i386_tracker *tracker, ZydisRegister name)
{
	return name >= ZYDIS_REGISTER_EAX && name <= ZYDIS_REGISTER_EDI ? tracker->registers[number_of(name)]
	                                                                : unknown;
}

static struct i386_value address_of(const struct i386_tracker *tracker, const ZydisDecodedOperand *operand)
{
	bool is_plain = operand->mem.index == ZYDIS_REGISTER_NONE && operand->mem.segment != ZYDIS_REGISTER_FS &&
	                operand->mem.segment != ZYDIS_REGISTER_GS;
	return is_plain ? i386_value_plus(contents_of(tracker, operand->mem.base), operand->mem.disp.value)
	                : unknown;
}

static unsigned find_slot(const struct i386_tracker *tracker, struct i386_value address)
{
	unsigned index = 0;
	while (index < tracker->slot_count && !i386_values_equal(tracker->slots[index].address, address))
		index++;
	return index;
}

struct i386_value i386_tracker_load(const struct i386_tracker *tracker, struct i386_value address)
{
	unsigned index = find_slot(tracker, address);
	if (index < tracker->slot_count)
		return tracker->slots[index].content;
	return address.is_loaded || address.base >= BASE_UNKNOWN
	           ? unknown
	           : (struct i386_value){address.base, true, address.offset};
}

static void store(struct i386_tracker *tracker, struct i386_value address, struct i386_value content)
{
	unsigned index = find_slot(tracker, address);
	tracker->is_lost |= index == MOST_SLOTS;
	if (index == MOST_SLOTS || address.base == BASE_UNKNOWN)
		return;
	tracker->slots[index] = (struct i386_slot){address, content};
	tracker->slot_count += index == tracker->slot_count;
}

static struct i386_value read_operand(const struct i386_tracker *tracker, const ZydisDecodedOperand *operand)
{
	if (operand->type == ZYDIS_OPERAND_TYPE_REGISTER)
		return contents_of(tracker, operand->reg.value);
	return operand->type == ZYDIS_OPERAND_TYPE_MEMORY ? i386_tracker_load(tracker, address_of(tracker, operand))
	                                                  : unknown;
}

static void set_register(struct i386_tracker *tracker, int number, struct i386_value value)
{
	// Each such move starts far from the others, so that their slots stay apart.
	enum { APART = 1 << 20 };
	if (number == I386_SP && value.base == BASE_UNKNOWN)
		value = (struct i386_value){BASE_MOVED_SP, false, ++tracker->sp_moves * APART};
	if (number != NO_REGISTER)
		tracker->registers[number] = value;
}

static bool is_callers_register(struct i386_value value)
{
	return value.base >= I386_EBX && value.base <= I386_EDI && value.base != I386_SP && !value.is_loaded &&
	       !value.offset;
}

static void write_operand(struct i386_tracker *tracker, const ZydisDecodedOperand *operand,
                          struct i386_value value)
{
	if (operand->size != 8 * I386_WORD)
		value = unknown;
	if (operand->type == ZYDIS_OPERAND_TYPE_REGISTER) {
		set_register(tracker, number_of(operand->reg.value), value);
	} else if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY) {
		// Local variables would use up the slots.
		struct i386_value address = address_of(tracker, operand);
		if (is_callers_register(value) || find_slot(tracker, address) < tracker->slot_count)
			store(tracker, address, value);
	}
}

void i386_track_push(struct i386_tracker *tracker, struct i386_value value)
{
	tracker->registers[I386_SP] = i386_value_plus(tracker->registers[I386_SP], -I386_WORD);
	store(tracker, tracker->registers[I386_SP], value);
}

static struct i386_value pop(struct i386_tracker *tracker)
{
	struct i386_value value = i386_tracker_load(tracker, tracker->registers[I386_SP]);
	tracker->registers[I386_SP] = i386_value_plus(tracker->registers[I386_SP], I386_WORD);
	return value;
}

void i386_track_call(struct i386_tracker *tracker)
{
	struct i386_value sp = tracker->registers[I386_SP];
	if (!tracker->has_called || sp.base != tracker->sp_at_call.base ||
	    (int32_t)(sp.offset - tracker->sp_at_call.offset) > 0)
		tracker->sp_at_call = sp;
	tracker->has_called = true;
	tracker->registers[I386_EAX] = tracker->registers[I386_ECX] = tracker->registers[I386_EDX] = unknown;
}

// Returns false if all that the instruction writes becomes unknown.
static bool track_exactly(struct i386_tracker *tracker, const struct i386_instruction *instruction)
{
	const ZydisDecodedOperand *first = &instruction->operands[0], *second = &instruction->operands[1];
	ZydisMnemonic mnemonic = instruction->info.mnemonic;
	switch (mnemonic) {
	case ZYDIS_MNEMONIC_MOV: write_operand(tracker, first, read_operand(tracker, second)); return true;
	case ZYDIS_MNEMONIC_LEA: write_operand(tracker, first, address_of(tracker, second)); return true;
	case ZYDIS_MNEMONIC_PUSH: i386_track_push(tracker, read_operand(tracker, first)); return true;
	case ZYDIS_MNEMONIC_PUSHFD: i386_track_push(tracker, unknown); return true;
	case ZYDIS_MNEMONIC_POP: write_operand(tracker, first, pop(tracker)); return true;
	case ZYDIS_MNEMONIC_POPFD: pop(tracker); return true;
	case ZYDIS_MNEMONIC_LEAVE:
		set_register(tracker, I386_SP, tracker->registers[I386_FP]);
		set_register(tracker, I386_FP, pop(tracker));
		return true;
	case ZYDIS_MNEMONIC_ADD:
	case ZYDIS_MNEMONIC_SUB:
		if (second->type != ZYDIS_OPERAND_TYPE_IMMEDIATE)
			return false;
		write_operand(tracker, first,
		              i386_value_plus(read_operand(tracker, first), mnemonic == ZYDIS_MNEMONIC_ADD
		                                                                ? second->imm.value.s
		                                                                : -second->imm.value.s));
		return true;
	default: return false;
	}
}

void i386_track(struct i386_tracker *tracker, const struct i386_instruction *instruction)
{
	if (instruction->info.operand_width == 8 * I386_WORD && track_exactly(tracker, instruction))
		return;
	for (unsigned i = 0; i < instruction->info.operand_count; i++)
		if (instruction->operands[i].actions & ZYDIS_OPERAND_ACTION_MASK_WRITE)
			write_operand(tracker, &instruction->operands[i], unknown);
}
