// Frame layouts decoded from machine code, for where CFI is missing or is not enough.
#pragma once

#include "unwind/arch/rule.h"

enum { UNKNOWN_DISTANCE = -1, LONGEST_CALL = 8, LONGEST_SIGNAL_RETURN = 9 };

// A frame at one instruction.
struct frame_shape {
	int64_t sp_to_cfa;   // or UNKNOWN_DISTANCE
	int64_t sp_to_fp;    // UNKNOWN_DISTANCE unless FP is the frame's base and SP has moved by constants since
	int64_t fp_to_cfa;   // 0 unless FP is the frame's base
	int64_t fp_slot;     // the caller's FP is this far below the CFA; 0 if it is not saved
	int64_t return_slot; // the same for a link register
};

static const struct frame_shape unknown_shape = {UNKNOWN_DISTANCE, UNKNOWN_DISTANCE, 0, 0};

// For Mono's code, which moves SP only on entry and exit but may hold data. `offset` is where the next
// instruction starts. `pushed` is what the caller put on the stack after the return address.
struct frame_shape shape_from_prologue(const uint8_t *code, size_t size, size_t offset, bool is_return_address,
                                       unsigned pushed);

// For a C compiler's code: follows SP through every instruction from the function's start to `code + size`.
struct frame_shape shape_from_whole_function(const uint8_t *code, size_t size);

// For any other JIT's code, of which `size` bytes are known.
struct frame_shape shape_of_generated(const uint8_t *code, size_t size, size_t offset, bool is_return_address);

// Whether a function lowers SP by a variable amount anywhere, as for alloca.
bool has_variable_frame(const uint8_t *code, size_t size);

// For code with no known start, such as a library's _init: follows SP forward, from `offset` to a return.
struct frame_shape shape_from_code_ahead(const uint8_t *code, size_t size, size_t offset);

static inline struct rule rule_from_shape(struct frame_shape shape)
{
	// Without a link register, even an empty frame holds the return address.
	if (!shape.fp_to_cfa && shape.sp_to_cfa < (HAS_LINK_REGISTER ? 0 : 1))
		return (struct rule){.kind = RULE_NONE};
	return (struct rule){(int32_t)(shape.fp_to_cfa ? shape.fp_to_cfa : shape.sp_to_cfa),
	                     (int32_t)-shape.fp_slot, HAS_LINK_REGISTER ? (int32_t)-shape.return_slot : -WORD,
	                     shape.fp_to_cfa ? RULE_FROM_FP : RULE_FROM_SP};
}

// The code to which a signal handler returns has no CFI in musl, nor in aarch64's vDSO.
bool is_signal_return(const uint8_t *code, size_t size);
// Restores the registers from before the signal.
bool undo_signal(const struct stack_memory *memory, struct registers *registers);

enum call_kind { CALL_NONE, CALL_DIRECT, CALL_INDIRECT };

// The call that ends at `code + size`, if any. A direct one's target is given relative to that end.
enum call_kind call_ending_at(const uint8_t *code, size_t size, int64_t *displacement);

struct exits {
	size_t first_call_end; // 0 if there is none
	bool may_jump_away;
};

// How a whole function passes control to others. Only for a CPU with a link register.
struct exits exits_of_function(const uint8_t *code, size_t size);

// The GOT slot through which a PLT entry at `address` jumps, or 0.
uint64_t plt_entry_slot(const uint8_t *code, size_t size, uint64_t address);
