// Follows what is known of each register through the few instructions that build and take down frames.
#include "unwind/arch/instructions.h"

#include <stdlib.h>

#include "base/containers/array.h"
#include "base/containers/map.h"

enum {
	INSTRUCTION = 4,
	LONGEST_PROLOGUE = 24 * INSTRUCTION,
	LONGEST_EPILOGUE = 8 * INSTRUCTION,
	LARGEST_FRAME = 1 << 30
};
// Number 31 is SP in some instructions, and zero in the others.
enum { ZERO = REGISTER_SP, TRACKED = REGISTER_SP + 1 };

#define SIGRETURN "\x68\x11\x80\xd2\x01\x00\x00\xd4" // mov x8, #139; svc #0
#define PUSH_OF_FIRST_PLT_ENTRY 0xa9bf7bf0           // stp x16, x30, [sp, #-16]!
#define BRANCH_TARGET 0xd503245f                     // bti c

struct value {
	enum { UNKNOWN, CONSTANT, FROM_CFA } kind;
	int64_t number;
};

struct tracker {
	struct value values[TRACKED];
	// Where FP and the link register are saved, and were last loaded from, against the CFA.
	struct value saved[2], loaded[2];
	bool has_changed_fp, has_called;
};

static uint32_t instruction_at(const uint8_t *code, size_t at)
{
	uint32_t instruction;
	memcpy(&instruction, code + at, sizeof instruction);
	return instruction;
}

static uint32_t field(uint32_t instruction, int low, int width)
{
	return instruction >> low & ((1u << width) - 1);
}

static int64_t signed_field(uint32_t instruction, int low, int width)
{
	int64_t sign = 1 << (width - 1);
	return (field(instruction, low, width) ^ sign) - sign;
}

static bool is_direct_call(uint32_t instruction)
{
	return instruction >> 26 == 0x25;
}

// The masks of these three take in the forms that authenticate.
static bool is_call(uint32_t instruction)
{
	return is_direct_call(instruction) || (instruction & 0xfefff000) == 0xd63f0000;
}

static bool is_indirect_jump(uint32_t instruction)
{
	return (instruction & 0xfefff000) == 0xd61f0000;
}

static bool is_return(uint32_t instruction)
{
	return (instruction & 0xfffff000) == 0xd65f0000;
}

static bool is_plain_jump(uint32_t instruction)
{
	return instruction >> 26 == 0x05;
}

static bool jump_target(uint32_t instruction, size_t at, size_t *target)
{
	bool tests_bit = field(instruction, 25, 6) == 0x1b,
	     is_conditional = instruction >> 24 == 0x54 || field(instruction, 25, 6) == 0x1a;
	int64_t distance = is_plain_jump(instruction) ? signed_field(instruction, 0, 26)
	                                              : signed_field(instruction, 5, tests_bit ? 14 : 19);
	*target = at + (size_t)distance * INSTRUCTION;
	return is_plain_jump(instruction) || tests_bit || is_conditional;
}

static bool is_branch(uint32_t instruction)
{
	size_t target;
	return jump_target(instruction, 0, &target) || is_call(instruction) || is_indirect_jump(instruction) ||
	       is_return(instruction);
}

static struct value plus(struct value value, int64_t more)
{
	int64_t sum = value.number + more;
	return value.kind && llabs(sum) <= LARGEST_FRAME ? (struct value){value.kind, sum}
	                                                 : (struct value){UNKNOWN};
}

static void set(struct tracker *tracker, uint32_t number, struct value value)
{
	tracker->values[number] = value;
	tracker->has_changed_fp |= number == REGISTER_FP;
}

static void transfer(struct tracker *tracker, uint32_t number, struct value address, bool is_load)
{
	size_t which = number - REGISTER_FP;
	if (is_load && number != ZERO)
		set(tracker, number, (struct value){UNKNOWN});
	if (which >= COUNT_OF(tracker->saved) || address.kind != FROM_CFA)
		return;
	struct value *saved = &tracker->saved[which];
	if (is_load) {
		tracker->loaded[which] = address;
		saved->kind = saved->number == address.number ? UNKNOWN : saved->kind;
	} else if (!saved->kind && !(which ? tracker->has_called : tracker->has_changed_fp)) {
		*saved = address;
	}
}

static void track_memory(struct tracker *tracker, uint32_t instruction)
{
	enum { AFTER = 1, BEFORE = 3 };
	bool is_pair = field(instruction, 27, 3) == 5, is_vector = field(instruction, 26, 1),
	     is_load = field(instruction, 22, is_pair ? 1 : 2) || field(instruction, 27, 3) == 3;
	bool is_scaled = field(instruction, 27, 3) == 7 && field(instruction, 24, 1);
	bool is_unscaled = field(instruction, 27, 3) == 7 && !is_scaled && !field(instruction, 21, 1);
	uint32_t size = instruction >> 30, base = field(instruction, 5, 5);
	uint32_t update = is_pair ? field(instruction, 23, 2) : is_unscaled ? field(instruction, 10, 2) : 0;
	int64_t step = is_pair ? 4 << (is_vector ? size : size / 2) : 1 << size;
	int64_t offset = is_pair     ? signed_field(instruction, 15, 7) * step
	                 : is_scaled ? field(instruction, 10, 12) * step
	                             : signed_field(instruction, 12, 9);
	struct value start = tracker->values[base], address = plus(start, update == AFTER ? 0 : offset);
	if (step != WORD || !(is_pair || is_scaled || is_unscaled))
		address.kind = UNKNOWN;
	if (!is_vector)
		transfer(tracker, field(instruction, 0, 5), address, is_load);
	if (!is_vector && is_pair)
		transfer(tracker, field(instruction, 10, 5), plus(address, WORD), is_load);
	if (update == AFTER || update == BEFORE)
		set(tracker, base, plus(start, offset));
}

static struct value result_of(const struct tracker *tracker, uint32_t instruction)
{
	const struct value first = tracker->values[field(instruction, 5, 5)],
	                   second = tracker->values[field(instruction, 16, 5)],
	                   old = tracker->values[field(instruction, 0, 5)];
	int64_t sign = field(instruction, 30, 1) ? -1 : 1, wide = field(instruction, 22, 1)
	                                                              ? 0
	                                                              : (int64_t)field(instruction, 5, 16)
	                                                                    << 16 * field(instruction, 21, 1);
	if ((instruction & 0xbf800000) == 0x91000000) // add or sub of a constant
		return plus(first, sign * (field(instruction, 10, 12) << 12 * field(instruction, 22, 1)));
	if ((instruction & 0xbfe0fc00) == 0x8b000000 || (instruction & 0xbfe0fc00) == 0x8b206000) // of a register
		return second.kind == CONSTANT ? plus(first, sign * second.number) : (struct value){UNKNOWN};
	if ((instruction & 0x7fc00000) == 0x52800000) // movz
		return plus((struct value){CONSTANT}, wide);
	if ((instruction & 0x7fe00000) == 0x72a00000 && old.kind == CONSTANT) // movk of bits 16 to 31
		return plus((struct value){CONSTANT, old.number & 0xffff}, wide);
	if ((instruction & 0xffe0ffe0) == 0xaa0003e0 && field(instruction, 16, 5) != ZERO) // mov
		return second;
	return (struct value){UNKNOWN};
}

static bool can_write_sp(uint32_t instruction)
{
	bool sets_flags = field(instruction, 29, 1), is_logical = field(instruction, 23, 6) == 0x24;
	return is_logical ? field(instruction, 29, 2) != 3
	                  : !sets_flags && (field(instruction, 23, 6) == 0x22 || field(instruction, 21, 8) == 0x59);
}

static void track(struct tracker *tracker, uint32_t instruction)
{
	bool is_computation = field(instruction, 26, 3) == 4 || field(instruction, 25, 3) == 5;
	if (is_call(instruction)) {
		memset(tracker->values, 0, REGISTER_X19 * sizeof *tracker->values);
		tracker->has_called = true;
	} else if ((instruction & 0x0a000000) == 0x08000000) {
		track_memory(tracker, instruction);
	} else if (is_computation && (field(instruction, 0, 5) != ZERO || can_write_sp(instruction))) {
		set(tracker, field(instruction, 0, 5), result_of(tracker, instruction));
	}
}

static struct tracker tracker_at_entry(void)
{
	return (struct tracker){.values[REGISTER_SP] = {FROM_CFA}};
}

static int64_t below_cfa(struct value value)
{
	return value.kind == FROM_CFA && value.number <= 0 ? -value.number : UNKNOWN_DISTANCE;
}

static struct frame_shape shape_of(const struct tracker *tracker)
{
	int64_t sp = below_cfa(tracker->values[REGISTER_SP]), fp = below_cfa(tracker->values[REGISTER_FP]);
	int64_t fp_slot = below_cfa(tracker->saved[0]), return_slot = below_cfa(tracker->saved[1]);
	bool has_record = fp > 0 && fp == fp_slot;
	return (struct frame_shape){sp, has_record && sp >= fp ? sp - fp : UNKNOWN_DISTANCE, has_record ? fp : 0,
	                            fp_slot > 0 ? fp_slot : 0, return_slot > 0 ? return_slot : 0};
}

struct frame_shape shape_from_prologue(const uint8_t *code, size_t size, size_t offset, bool is_return_address,
                                       UNUSED unsigned pushed)
{
	struct tracker tracker = tracker_at_entry();
	if (offset > size || offset % INSTRUCTION)
		return unknown_shape;
	size_t at = 0, run = offset;
	for (; at < min_u64(offset, LONGEST_PROLOGUE) && !is_branch(instruction_at(code, at)) &&
	       !shape_of(&tracker).fp_to_cfa;
	     at += INSTRUCTION)
		track(&tracker, instruction_at(code, at));
	if (at == offset)
		return shape_of(&tracker);
	// The body may have lowered SP for arguments. An epilogue has no branch in it.
	memset(tracker.values, 0, REGISTER_FP * sizeof *tracker.values);
	while (!is_return_address && run > at && offset - run < LONGEST_EPILOGUE &&
	       !is_branch(instruction_at(code, run - INSTRUCTION)))
		run -= INSTRUCTION;
	for (; run < offset; run += INSTRUCTION)
		track(&tracker, instruction_at(code, run));
	return shape_of(&tracker);
}

struct frame_shape shape_from_whole_function(const uint8_t *code, size_t size)
{
	enum { MOST_JUMPS = 20000 };
	// Code that only a jump table or a backward jump reaches has the shape of the function's body.
	struct tracker tracker = tracker_at_entry(), body = tracker;
	ARRAY(struct tracker) jumps = {0};
	struct map jump_to = {0};
	bool falls_through = true;
	for (size_t at = 0, target;; at += INSTRUCTION) {
		uint64_t jump = map_get(&jump_to, at, 0);
		if (!falls_through)
			tracker = jump && jumps.items ? jumps.items[jump - 1] : body;
		if (at + INSTRUCTION > size)
			break;
		uint32_t instruction = instruction_at(code, at);
		track(&tracker, instruction);
		if (jump_target(instruction, at, &target) && target > at && jumps.count < MOST_JUMPS) {
			array_push(&jumps, tracker);
			map_put(&jump_to, target, 0, jumps.count);
		}
		falls_through =
		    !is_return(instruction) && !is_plain_jump(instruction) && !is_indirect_jump(instruction);
		if (is_branch(instruction) && tracker.saved[1].kind)
			body = tracker;
	}
	array_free(&jumps);
	map_free(&jump_to);
	return size % INSTRUCTION ? unknown_shape : shape_of(&tracker);
}

struct frame_shape shape_of_generated(const uint8_t *code, size_t size, size_t offset, bool is_return_address)
{
	enum { FARTHEST_FOLLOWED = 16384 };
	if (offset > size || !size)
		return unknown_shape;
	struct frame_shape shape = offset <= FARTHEST_FOLLOWED
	                               ? shape_from_whole_function(code, offset)
	                               : shape_from_prologue(code, size, offset, is_return_address, 0);
	return is_return_address && !shape.return_slot ? unknown_shape : shape;
}

bool has_variable_frame(const uint8_t *code, size_t size)
{
	struct tracker tracker = tracker_at_entry();
	for (size_t at = 0; at + INSTRUCTION <= size; at += INSTRUCTION) {
		track(&tracker, instruction_at(code, at));
		// Without its branches, the code after an epilogue would start from a lost FP.
		if (!tracker.values[REGISTER_SP].kind && field(instruction_at(code, at), 5, 5) != REGISTER_FP)
			return true;
		tracker.values[REGISTER_SP] = (struct value){FROM_CFA};
	}
	return false;
}

static bool is_in_first_plt_entry(const uint8_t *code, size_t offset)
{
	for (size_t back = INSTRUCTION; back <= min_u64(offset, 4 * (size_t)INSTRUCTION); back += INSTRUCTION)
		if (instruction_at(code, offset - back) == PUSH_OF_FIRST_PLT_ENTRY)
			return true;
	return false;
}

// Here values count from SP as it is now, and the CFA is where SP ends up.
struct frame_shape shape_from_code_ahead(const uint8_t *code, size_t size, size_t offset)
{
	enum { MOST_INSTRUCTIONS = 64 };
	struct tracker tracker = tracker_at_entry();
	if (offset + INSTRUCTION <= size && instruction_at(code, offset) == PUSH_OF_FIRST_PLT_ENTRY)
		return shape_of(&tracker);
	if (offset <= size && is_in_first_plt_entry(code, offset))
		return (struct frame_shape){2 * (int64_t)WORD, UNKNOWN_DISTANCE, 0, 0, WORD};
	for (int i = 0; i < MOST_INSTRUCTIONS && offset < size && size - offset >= INSTRUCTION; i++) {
		uint32_t instruction = instruction_at(code, offset);
		struct value sp = tracker.values[REGISTER_SP], fp = tracker.loaded[0], link = tracker.loaded[1];
		if (sp.kind != FROM_CFA || !instruction)
			break;
		// What is loaded from below the present SP has yet to be saved.
		if ((is_return(instruction) || is_indirect_jump(instruction)) && sp.number >= 0 &&
		    (link.kind || !tracker.has_called))
			return (struct frame_shape){sp.number, UNKNOWN_DISTANCE, 0,
			                            fp.kind && fp.number >= 0 ? sp.number - fp.number : 0,
			                            link.kind && link.number >= 0 ? sp.number - link.number : 0};
		if (is_return(instruction) || is_indirect_jump(instruction))
			break;
		track(&tracker, instruction);
		if (is_plain_jump(instruction))
			jump_target(instruction, offset, &offset);
		else
			offset += INSTRUCTION;
	}
	return unknown_shape;
}

bool is_signal_return(const uint8_t *code, size_t size)
{
	return size >= sizeof SIGRETURN - 1 && memcmp(code, SIGRETURN, sizeof SIGRETURN - 1) == 0;
}

bool undo_signal(const struct stack_memory *memory, struct registers *registers)
{
	// Past the siginfo_t, the start of the ucontext_t, and the fault's address.
	enum { FIRST_REGISTER = 128 + 176 + WORD };
	struct registers before = {.known = ALL_REGISTERS};
	for (size_t i = 0; i < REGISTER_COUNT; i++)
		if (!stack_read(memory, registers->value[REGISTER_SP] + FIRST_REGISTER + i * WORD, &before.value[i]))
			return false;
	*registers = before;
	return true;
}

enum call_kind call_ending_at(const uint8_t *code, size_t size, int64_t *displacement)
{
	uint32_t instruction = size >= INSTRUCTION ? instruction_at(code, size - INSTRUCTION) : 0;
	if (!is_direct_call(instruction))
		return is_call(instruction) ? CALL_INDIRECT : CALL_NONE;
	*displacement = (signed_field(instruction, 0, 26) - 1) * INSTRUCTION;
	return CALL_DIRECT;
}

struct exits exits_of_function(const uint8_t *code, size_t size)
{
	enum { MOST_JUMPS_FOLLOWED = 32 };
	struct exits exits = {0};
	for (size_t at = 0, followed = 0, target; at + INSTRUCTION <= size; at += INSTRUCTION) {
		uint32_t instruction = instruction_at(code, at);
		if (is_call(instruction) && !exits.first_call_end)
			exits.first_call_end = at + INSTRUCTION;
		exits.may_jump_away |= jump_target(instruction, at, &target) && target >= size;
		// With the frame still standing, it goes through a table of the function's own.
		if (is_indirect_jump(instruction) && !exits.may_jump_away)
			exits.may_jump_away =
			    ++followed > MOST_JUMPS_FOLLOWED || shape_from_whole_function(code, at).sp_to_cfa <= 0;
	}
	return exits;
}

uint64_t plt_entry_slot(const uint8_t *code, size_t size, uint64_t address)
{
	enum { PAGE_BITS = 12 };
	size_t at = size >= INSTRUCTION && instruction_at(code, 0) == BRANCH_TARGET ? INSTRUCTION : 0;
	if (size < at + 2 * (size_t)INSTRUCTION)
		return 0;
	uint32_t page = instruction_at(code, at), load = instruction_at(code, at + INSTRUCTION);
	// adrp x16, ...; ldr x17, [x16, #...]
	if ((page & 0x9f00001f) != 0x90000010 || (load & 0xffc003ff) != 0xf9400211)
		return 0;
	uint64_t pages = (uint64_t)(signed_field(page, 5, 19) * 4 + field(page, 29, 2));
	return ((((address + at) >> PAGE_BITS) + pages) << PAGE_BITS) + (uint64_t)field(load, 10, 12) * WORD;
}
