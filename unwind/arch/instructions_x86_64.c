#include "unwind/arch/instructions.h"

#include <Zydis/Zydis.h>

#include "base/containers/array.h"
#include "base/containers/map.h"

enum { PROBE_STEP = 4096, LONGEST_PROLOGUE = 160, LARGEST_FRAME = 1 << 30 };

struct instruction {
	ZydisDecodedInstruction info;
	ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
};

struct tracker {
	struct frame_shape shape;
	bool fp_overwritten;
	int64_t rax;          // the last constant put there: Mono's count of pages to probe
	size_t probe_step_at; // one past the offset of the last `sub rsp, PROBE_STEP`
};

static bool decode(const uint8_t *code, size_t size, struct instruction *instruction)
{
	ZydisDecoder decoder;
	ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
	return ZYAN_SUCCESS(
	    ZydisDecoderDecodeFull(&decoder, code, size, &instruction->info, instruction->operands));
}

static bool is_register(const ZydisDecodedOperand *operand, ZydisRegister name)
{
	return operand->type == ZYDIS_OPERAND_TYPE_REGISTER &&
	       ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, operand->reg.value) == name;
}

static bool is_offset_from(const ZydisDecodedOperand *operand, ZydisRegister base)
{
	return operand->type == ZYDIS_OPERAND_TYPE_MEMORY && operand->mem.base == base &&
	       operand->mem.index == ZYDIS_REGISTER_NONE;
}

static bool writes(const struct instruction *instruction, ZydisRegister name)
{
	for (unsigned i = 0; i < instruction->info.operand_count; i++)
		if (is_register(&instruction->operands[i], name) &&
		    (instruction->operands[i].actions & ZYDIS_OPERAND_ACTION_MASK_WRITE))
			return true;
	return false;
}

static bool is_jump(const struct instruction *instruction)
{
	ZydisInstructionCategory category = instruction->info.meta.category;
	return category == ZYDIS_CATEGORY_COND_BR || category == ZYDIS_CATEGORY_UNCOND_BR;
}

static bool jump_target(const struct instruction *instruction, size_t at, size_t *target)
{
	if (!is_jump(instruction) || instruction->operands[0].type != ZYDIS_OPERAND_TYPE_IMMEDIATE)
		return false;
	*target = at + instruction->info.length + instruction->operands[0].imm.value.u;
	return true;
}

static int64_t moved(int64_t distance, int64_t by)
{
	return distance < 0 || distance + by < 0 || distance + by > LARGEST_FRAME ? UNKNOWN_DISTANCE
	                                                                          : distance + by;
}

static void lower_sp(struct frame_shape *shape, int64_t by)
{
	shape->sp_to_cfa = moved(shape->sp_to_cfa, by);
	shape->sp_to_fp = moved(shape->sp_to_fp, by);
}

static void lose_sp(struct frame_shape *shape)
{
	shape->sp_to_cfa = shape->sp_to_fp = UNKNOWN_DISTANCE;
}

static void set_sp_from_fp(struct frame_shape *shape, int64_t below_fp)
{
	shape->sp_to_fp = moved(0, below_fp);
	shape->sp_to_cfa = shape->fp_to_cfa ? moved(shape->fp_to_cfa, below_fp) : UNKNOWN_DISTANCE;
}

static void pop_fp(struct frame_shape *shape)
{
	lower_sp(shape, -WORD);
	*shape = (struct frame_shape){shape->sp_to_cfa, UNKNOWN_DISTANCE, 0, 0};
}

static void note_fp_saved(struct tracker *tracker, int64_t above_sp)
{
	if (!tracker->shape.fp_slot && !tracker->fp_overwritten && tracker->shape.sp_to_cfa > above_sp)
		tracker->shape.fp_slot = tracker->shape.sp_to_cfa - above_sp;
}

static void track_sp_write(struct tracker *tracker, const struct instruction *instruction, size_t at)
{
	struct frame_shape *shape = &tracker->shape;
	const ZydisDecodedOperand *first = &instruction->operands[0], *second = &instruction->operands[1];
	ZydisMnemonic mnemonic = instruction->info.mnemonic;
	if (mnemonic == ZYDIS_MNEMONIC_PUSH || mnemonic == ZYDIS_MNEMONIC_PUSHFQ) {
		lower_sp(shape, WORD);
		if (is_register(first, ZYDIS_REGISTER_RBP))
			note_fp_saved(tracker, 0);
	} else if (mnemonic == ZYDIS_MNEMONIC_LEAVE) {
		set_sp_from_fp(shape, 0);
		pop_fp(shape);
	} else if (mnemonic == ZYDIS_MNEMONIC_POP && is_register(first, ZYDIS_REGISTER_RBP)) {
		pop_fp(shape);
	} else if (mnemonic == ZYDIS_MNEMONIC_POP || mnemonic == ZYDIS_MNEMONIC_POPFQ) {
		lower_sp(shape, -WORD);
	} else if (mnemonic == ZYDIS_MNEMONIC_SUB && second->type == ZYDIS_OPERAND_TYPE_IMMEDIATE) {
		lower_sp(shape, second->imm.value.s);
		if (second->imm.value.s == PROBE_STEP)
			tracker->probe_step_at = at + 1;
	} else if (mnemonic == ZYDIS_MNEMONIC_ADD && second->type == ZYDIS_OPERAND_TYPE_IMMEDIATE) {
		lower_sp(shape, -second->imm.value.s);
	} else if (mnemonic == ZYDIS_MNEMONIC_LEA && is_offset_from(second, ZYDIS_REGISTER_RSP)) {
		lower_sp(shape, -second->mem.disp.value);
	} else if (mnemonic == ZYDIS_MNEMONIC_LEA && is_offset_from(second, ZYDIS_REGISTER_RBP)) {
		set_sp_from_fp(shape, -second->mem.disp.value);
	} else if (mnemonic == ZYDIS_MNEMONIC_MOV && is_register(second, ZYDIS_REGISTER_RBP)) {
		set_sp_from_fp(shape, 0);
	} else if (mnemonic != ZYDIS_MNEMONIC_CALL && mnemonic != ZYDIS_MNEMONIC_RET) {
		lose_sp(shape);
	}
}

static void track(struct tracker *tracker, const struct instruction *instruction, size_t at)
{
	const ZydisDecodedOperand *first = &instruction->operands[0], *second = &instruction->operands[1];
	bool is_move = instruction->info.mnemonic == ZYDIS_MNEMONIC_MOV;
	if (writes(instruction, ZYDIS_REGISTER_RSP)) {
		track_sp_write(tracker, instruction, at);
	} else if (is_move && is_register(first, ZYDIS_REGISTER_RBP) && is_register(second, ZYDIS_REGISTER_RSP)) {
		tracker->shape.sp_to_fp = 0;
		tracker->shape.fp_to_cfa = tracker->shape.sp_to_cfa < 0 ? 0 : tracker->shape.sp_to_cfa;
	} else if (instruction->info.mnemonic == ZYDIS_MNEMONIC_LEA && is_register(first, ZYDIS_REGISTER_RBP) &&
	           is_offset_from(second, ZYDIS_REGISTER_RSP) && tracker->shape.fp_slot &&
	           second->mem.disp.value == tracker->shape.sp_to_cfa - tracker->shape.fp_slot) {
		// .NET points FP at its saved copy once it has the whole frame.
		tracker->shape.sp_to_fp = second->mem.disp.value;
		tracker->shape.fp_to_cfa = tracker->shape.fp_slot;
	} else if (instruction->info.mnemonic == ZYDIS_MNEMONIC_ADD && is_register(first, ZYDIS_REGISTER_RBP) &&
	           second->type == ZYDIS_OPERAND_TYPE_IMMEDIATE && tracker->shape.sp_to_fp == 0 &&
	           second->imm.value.s == tracker->shape.fp_to_cfa - tracker->shape.fp_slot) {
		// HotSpot does the same in two steps.
		tracker->shape.sp_to_fp = second->imm.value.s;
		tracker->shape.fp_to_cfa = tracker->shape.fp_slot;
	} else if (is_move && is_offset_from(first, ZYDIS_REGISTER_RSP) &&
	           is_register(second, ZYDIS_REGISTER_RBP)) {
		note_fp_saved(tracker, first->mem.disp.value);
	} else if (is_move && is_register(first, ZYDIS_REGISTER_RAX) &&
	           second->type == ZYDIS_OPERAND_TYPE_IMMEDIATE) {
		tracker->rax = tracker->probe_step_at ? 0 : second->imm.value.s;
	} else if (writes(instruction, ZYDIS_REGISTER_RBP)) {
		tracker->fp_overwritten = true;
	}
}

static struct tracker tracker_at_entry(unsigned pushed)
{
	return (struct tracker){.shape = {WORD + (int64_t)pushed, UNKNOWN_DISTANCE, 0, 0}};
}

static bool starts_with(const uint8_t *code, size_t size, const char *bytes, size_t count)
{
	return size >= count && memcmp(code, bytes, count) == 0;
}

// Whether the frame is already gone when this instruction is next.
static bool is_past_epilogue(const uint8_t *code, size_t size, size_t offset, int64_t frame_size)
{
	const uint8_t *next = code + offset;
	size_t left = size - offset;
	bool at_jump = left && (*next == 0xe9 || *next == 0xeb || starts_with(next, left, "\xff\xe0", 2));
	bool after_add = offset >= 4 && starts_with(next - 4, 4, "\x48\x83\xc4", 3) && next[-1] == frame_size;
	return starts_with(next, left, "\xc3", 1) || (at_jump && after_add) ||
	       starts_with(next, left, "\x48\x89\x44\x24\xf8\xff\x64\x24\xf8", 9) || // mov [rsp-8],rax; jmp [rsp-8]
	       starts_with(next, left, "\xff\x64\x24", 3);                           // jmp [rsp-N]
}

struct frame_shape shape_from_prologue(const uint8_t *code, size_t size, size_t offset, bool is_return_address,
                                       unsigned pushed)
{
	struct tracker tracker = tracker_at_entry(pushed);
	struct instruction instruction;
	size_t at = 0, target;
	while (at < min_u64(offset, LONGEST_PROLOGUE) && decode(code + at, size - at, &instruction)) {
		ZydisMnemonic mnemonic = instruction.info.mnemonic;
		bool in_probe_loop = tracker.probe_step_at && tracker.rax > 1;
		if (in_probe_loop && jump_target(&instruction, at, &target)) {
			if (target + 1 == tracker.probe_step_at) {
				lower_sp(&tracker.shape,
				         (int64_t)min_u64((uint64_t)tracker.rax - 1, LARGEST_FRAME) * PROBE_STEP);
				tracker.rax = 0;
			}
		} else if (is_jump(&instruction) || mnemonic == ZYDIS_MNEMONIC_CALL || mnemonic == ZYDIS_MNEMONIC_RET ||
		           mnemonic == ZYDIS_MNEMONIC_LEAVE ||
		           (mnemonic == ZYDIS_MNEMONIC_ADD && writes(&instruction, ZYDIS_REGISTER_RSP))) {
			break;
		} else {
			track(&tracker, &instruction, at);
		}
		at += instruction.info.length;
	}
	// Inside the probe loop, only a register knows how far it has got.
	if (at == offset && tracker.rax > 1 &&
	    (tracker.probe_step_at || starts_with(code + at, size - at, "\x48\x81\xec\x00\x10\x00\x00", 7)))
		lose_sp(&tracker.shape);
	if (!is_return_address && offset <= size &&
	    is_past_epilogue(code, size, offset, tracker.shape.sp_to_cfa - WORD))
		return tracker_at_entry(0).shape;
	return tracker.shape;
}

struct frame_shape shape_from_whole_function(const uint8_t *code, size_t size)
{
	struct tracker tracker = tracker_at_entry(0);
	// Code that only a jump table or a backward jump reaches has the shape of the function's body.
	struct frame_shape body = tracker.shape;
	ARRAY(struct frame_shape) shapes = {0};
	struct map shape_at_target = {0};
	struct instruction instruction;
	size_t at = 0, target;
	bool falls_through = true;
	for (;; at += instruction.info.length) {
		uint64_t from_jump = map_get(&shape_at_target, at, 0);
		if (from_jump && shapes.items) {
			struct frame_shape jumped = shapes.items[from_jump - 1];
			// A call that does not return may have left its arguments on the stack, so a jump is trusted more.
			if (!falls_through || tracker.shape.sp_to_fp != UNKNOWN_DISTANCE || !tracker.shape.fp_to_cfa)
				tracker.shape = jumped;
		} else if (!falls_through) {
			tracker.shape = body;
		}
		if (at >= size || !decode(code + at, size - at, &instruction))
			break;
		track(&tracker, &instruction, at);
		ZydisMnemonic mnemonic = instruction.info.mnemonic;
		if (jump_target(&instruction, at, &target)) {
			if (target > at) {
				array_push(&shapes, tracker.shape);
				map_put(&shape_at_target, target, 0, shapes.count);
			} else if (tracker.probe_step_at > target) {
				lose_sp(&tracker.shape);
			}
		}
		falls_through = mnemonic != ZYDIS_MNEMONIC_RET && mnemonic != ZYDIS_MNEMONIC_JMP;
		bool has_frame = tracker.shape.sp_to_cfa != WORD;
		if (has_frame && (is_jump(&instruction) || (mnemonic == ZYDIS_MNEMONIC_CALL && body.sp_to_cfa == WORD)))
			body = tracker.shape;
	}
	array_free(&shapes);
	map_free(&shape_at_target);
	return at == size ? tracker.shape : unknown_shape;
}

struct frame_shape shape_of_generated(const uint8_t *code, size_t size, size_t offset, bool is_return_address)
{
	// Following SP costs about a millisecond for each 10 KB.
	enum { FARTHEST_FOLLOWED = 4096 };
	if (offset > size || !size)
		return unknown_shape;
	if (!is_return_address && offset < size && (code[offset] == 0xc3 || code[offset] == 0xc2))
		return tracker_at_entry(0).shape;
	if (offset <= FARTHEST_FOLLOWED)
		return shape_from_whole_function(code, offset);
	struct frame_shape shape = shape_from_prologue(code, size, offset, is_return_address, 0);
	return shape.sp_to_cfa == WORD ? unknown_shape : shape;
}

bool has_variable_frame(const uint8_t *code, size_t size)
{
	struct instruction instruction;
	for (size_t at = 0; at < size && decode(code + at, size - at, &instruction); at += instruction.info.length)
		if (instruction.info.mnemonic == ZYDIS_MNEMONIC_SUB &&
		    is_register(&instruction.operands[0], ZYDIS_REGISTER_RSP) &&
		    instruction.operands[1].type != ZYDIS_OPERAND_TYPE_IMMEDIATE)
			return true;
	return false;
}

struct frame_shape shape_from_code_ahead(const uint8_t *code, size_t size, size_t offset)
{
	// The true depth is what is being looked for, so tracking starts from a made-up one.
	enum { START = 1 << 20, MOST_INSTRUCTIONS = 64 };
	struct tracker tracker = {.shape = {START, UNKNOWN_DISTANCE, 0, 0}};
	struct instruction instruction;
	int64_t fp_above_sp = -1;
	size_t target;
	for (int i = 0;
	     i < MOST_INSTRUCTIONS && offset < size && decode(code + offset, size - offset, &instruction); i++) {
		ZydisMnemonic mnemonic = instruction.info.mnemonic;
		int64_t risen = START - tracker.shape.sp_to_cfa;
		if (tracker.shape.sp_to_cfa == UNKNOWN_DISTANCE || mnemonic == ZYDIS_MNEMONIC_INT3 ||
		    mnemonic == ZYDIS_MNEMONIC_UD2 || mnemonic == ZYDIS_MNEMONIC_HLT ||
		    mnemonic == ZYDIS_MNEMONIC_LEAVE)
			break;
		if (mnemonic == ZYDIS_MNEMONIC_RET ||
		    (mnemonic == ZYDIS_MNEMONIC_JMP && is_offset_from(&instruction.operands[0], ZYDIS_REGISTER_RIP)))
			return (struct frame_shape){risen < 0 ? UNKNOWN_DISTANCE : risen + WORD, UNKNOWN_DISTANCE, 0,
			                            fp_above_sp < 0 ? 0 : risen + WORD - fp_above_sp};
		if (mnemonic == ZYDIS_MNEMONIC_POP && is_register(&instruction.operands[0], ZYDIS_REGISTER_RBP))
			fp_above_sp = risen;
		track(&tracker, &instruction, offset);
		if (mnemonic != ZYDIS_MNEMONIC_JMP)
			offset += instruction.info.length;
		else
			offset = jump_target(&instruction, offset, &target) ? target : size;
	}
	return unknown_shape;
}

bool is_signal_return(const uint8_t *code, size_t size)
{
	// mov $SYS_rt_sigreturn, %rax or %eax; syscall
	return starts_with(code, size, "\x48\xc7\xc0\x0f\0\0\0\x0f\x05", 9) ||
	       starts_with(code, size, "\xb8\x0f\0\0\0\x0f\x05", 7);
}

bool undo_signal(const struct stack_memory *memory, struct registers *registers)
{
	// SP points at the ucontext_t, whose registers follow its flags, its link and its stack_t.
	enum { FIRST_REGISTER = 5 * WORD };
	static const uint8_t after_r15[] = {REGISTER_RDI, REGISTER_RSI, REGISTER_FP, REGISTER_RBX, REGISTER_RDX,
	                                    REGISTER_RAX, REGISTER_RCX, REGISTER_SP, REGISTER_PC};
	struct registers before = {.known = ALL_REGISTERS};
	for (size_t i = 0; i < REGISTER_COUNT; i++)
		if (!stack_read(memory, registers->value[REGISTER_SP] + FIRST_REGISTER + i * WORD,
		                &before.value[i < REGISTER_R8 ? REGISTER_R8 + i : after_r15[i - REGISTER_R8]]))
			return false;
	*registers = before;
	return true;
}

enum call_kind call_ending_at(const uint8_t *code, size_t size, int64_t *displacement)
{
	enum call_kind kind = CALL_NONE;
	struct instruction instruction;
	for (size_t length = 2; length <= min_u64(size, LONGEST_CALL); length++) {
		if (!decode(code + size - length, length, &instruction) || instruction.info.length != length ||
		    instruction.info.mnemonic != ZYDIS_MNEMONIC_CALL)
			continue;
		if (instruction.operands[0].type == ZYDIS_OPERAND_TYPE_IMMEDIATE) {
			*displacement = instruction.operands[0].imm.value.s;
			return CALL_DIRECT;
		}
		kind = CALL_INDIRECT;
	}
	return kind;
}

uint64_t plt_entry_slot(const uint8_t *code, size_t size, uint64_t address)
{
	struct instruction instruction;
	size_t at = starts_with(code, size, "\xf3\x0f\x1e\xfa", 4) ? 4 : 0; // endbr64
	if (!decode(code + at, size - at, &instruction) || instruction.info.mnemonic != ZYDIS_MNEMONIC_JMP ||
	    !is_offset_from(&instruction.operands[0], ZYDIS_REGISTER_RIP))
		return 0;
	return address + at + instruction.info.length + (uint64_t)instruction.operands[0].mem.disp.value;
}
