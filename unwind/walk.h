// Turns registers and a copy of the stack into frames.
#pragma once

#include "unwind/space.h"

struct frame {
	uint64_t address; // of the interrupted instruction, or of a call's last byte
	uint64_t place;   // the same in every process that maps the code; 0 for an address in no code
	// SP while the function was at that address, or 0 if unknown. With a link register, it is only a lower
	// bound for the caller of a frame that has nothing but a frame record.
	uint64_t sp;
};

static inline uint64_t place_in(const struct code_range *range, uint64_t address)
{
	return (uint64_t)range->code->serial << 32 | (uint32_t)(address - range->bias);
}

enum walk_end {
	WALK_WHOLE,
	WALK_FRAME_LIMIT,
	WALK_NO_RULE,
	WALK_PAST_COPY,
	WALK_LACKS_REGISTER,
};

// The return addresses that the kernel found by frame pointers as it took a sample. They may be junk.
struct frame_chain {
	uint64_t first_fp;
	const uint64_t *addresses;
	size_t count;
};

struct walker;

// Steps out of a frame for which there is no rule. Returns false if the walk has ended.
struct fallback {
	bool (*step)(struct fallback *fallback, struct walker *walker);
};

struct walk {
	struct frame *frames; // the caller's, filled innermost first
	size_t most, count;
	enum walk_end end;
	uint64_t last_sp;    // of the outermost frame
	bool starts_at_call; // the caller sets it if the PC is a return address
	// The caller may set these two, for callers that are on another stack than the copied one.
	struct frame_chain chain;
	struct code_source live_memory;
	// Not 0 if the walk has ended at such callers. It would go on with this much of the stack from `last_sp`.
	size_t other_stack_size;
	struct fallback *fallback;     // the caller may set it
	struct fallback *jit_fallback; // the same, and it wins for an address in no code
	// How far a guess at FP had led when it was dropped, or 0. Those frames are still there, beyond `count`.
	size_t count_with_guess;
};

// The rules that one walker has lately used in one space. A zeroed one is empty.
struct rule_cache {
	struct cached_rule *entries;
	uint64_t version;
};

void rule_cache_free(struct rule_cache *cache);

// Needs at least PC and SP.
void walk_stack(struct walk *walk, const struct space *space, struct rule_cache *cache,
                const struct registers *registers, const struct stack_memory *memory);
