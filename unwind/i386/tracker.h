// Follows what 32-bit instructions do to the registers and the stack, in terms of the registers at the start.
#pragma once

#include <Zydis/Zydis.h>

#include "unwind/i386/row.h"

// The base of SP after it was realigned or lowered by a variable amount.
enum { BASE_MOVED_SP = BASE_UNKNOWN + 1, MOST_SLOTS = 48 };

struct i386_instruction {
	ZydisDecodedInstruction info;
	ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
};

struct i386_slot {
	struct i386_value address, content;
};

struct i386_tracker {
	struct i386_value registers[I386_PC];
	struct i386_slot slots[MOST_SLOTS]; // the words of the stack that were written
	unsigned slot_count, sp_moves;
	bool is_lost; // it ran out of slots
	bool has_called;
	struct i386_value sp_at_call; // the highest
};

static inline bool i386_values_equal(struct i386_value a, struct i386_value b)
{
	return a.base == b.base && a.is_loaded == b.is_loaded && a.offset == b.offset && a.addend == b.addend;
}

static inline struct i386_value i386_value_plus(struct i386_value value, int64_t more)
{
	*(value.is_loaded ? &value.addend : &value.offset) += (uint32_t)more;
	return value;
}

struct i386_tracker i386_tracker_start(void);
// For any instruction but a call, a jump or a return.
void i386_track(struct i386_tracker *tracker, const struct i386_instruction *instruction);
// For a call to a function, which is taken to return and to pop no arguments.
void i386_track_call(struct i386_tracker *tracker);
void i386_track_push(struct i386_tracker *tracker, struct i386_value value);
struct i386_value i386_tracker_load(const struct i386_tracker *tracker, struct i386_value address);
