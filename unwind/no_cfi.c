#include "unwind/no_cfi.h"

#include "unwind/cfi/cfi.h"
#include "unwind/flow/flow.h"
#include "unwind/symbols/symbols.h"

enum { MOST_CACHED = 24000 };

struct known {
	struct map frames;  // of traced_frame, by offset and is_return_address
	struct map starts;  // plus 1
	struct map returns; // 1 plus whether a function can return to the offset
};

static void load(UNUSED struct image *image, UNUSED void *table)
{
}

static void clear(void *table)
{
	struct known *known = table;
	map_free_with_values(&known->frames);
	map_free(&known->starts);
	map_free(&known->returns);
}

static struct known *known_of(struct code *code)
{
	static const struct image_table_type type = {sizeof(struct known), load, clear};
	struct known *known = image_table(code->image, &type);
	if (known->frames.count + known->starts.count + known->returns.count > MOST_CACHED)
		clear(known);
	return known;
}

// The trace takes any indirect jump for a dead end, so it misses code that only a jump table leads to and from.
static bool decode_in_order(struct code *code, uint64_t offset, bool is_return_address,
                            struct traced_frame *frame)
{
	struct rule rule = code_rule_by_decoding(code, offset, is_return_address);
	*frame = (struct traced_frame){rule.kind == RULE_FROM_FP ? REGISTER_FP : REGISTER_SP, .is_guess = true,
	                               .cfa_offset = rule.cfa_offset};
	for (unsigned i = 0; i < REGISTER_COUNT; i++)
		frame->slots[i] = i == REGISTER_FP ? rule.fp_offset : SLOT_LOST;
	return rule.kind == RULE_FROM_SP || rule.kind == RULE_FROM_FP;
}

static const struct traced_frame *traced_frame_at(struct code *code, uint64_t offset, bool is_return_address)
{
	struct map *frames = &known_of(code)->frames;
	struct traced_frame frame, *kept = map_get_pointer(frames, offset, is_return_address);
	if (kept)
		return kept;
	const struct symbol *symbol = symbols_find(code->image, offset - is_return_address);
	// A mere label may lie in the midst of a function.
	uint64_t start = symbol && !symbol->is_label ? symbol->start : 0;
	if (!flow_trace(code->image, offset, is_return_address, start, &frame) &&
	    !(start && decode_in_order(code, offset, is_return_address, &frame)))
		return NULL;
	map_put_pointer(frames, offset, is_return_address, kept = must_memdup(&frame, sizeof frame));
	return kept;
}

// What prepares a fiber ends its stack with the address of some code that no call precedes.
static bool ends_fiber(struct image *image, uint64_t offset)
{
	uint64_t start;
	return (cfi_function_start(image, offset, &start) && start == offset) || flow_takes_address(image, offset);
}

static bool returns_from_signal(struct image *image, uint64_t offset)
{
	uint8_t bytes[LONGEST_SIGNAL_RETURN];
	return is_signal_return(bytes, image_read(image, offset, bytes, sizeof bytes));
}

static bool follows_call(struct code *code, uint64_t offset)
{
	return code_call_before(code, offset, &(int64_t){0}) != CALL_NONE;
}

struct rule no_cfi_rule(struct code *code, uint64_t offset, bool is_return_address)
{
	struct image *image = code->image;
	if (HAS_LINK_REGISTER)
		return code_rule_by_decoding(code, offset, is_return_address);
	if (returns_from_signal(image, offset))
		return (struct rule){.kind = RULE_SIGNAL};
	if (is_return_address && !follows_call(code, offset))
		return (struct rule){.kind = ends_fiber(image, offset) ? RULE_ROOT : RULE_NONE};
	if (is_return_address && flow_starts_thread(image, offset))
		return (struct rule){.kind = RULE_ROOT};
	return (struct rule){.kind = traced_frame_at(code, offset, is_return_address) ? RULE_TRACED : RULE_NONE};
}

// Code that is not known has no name that could be wrong, and may yet be reported.
static bool may_return_to(const struct space *space, uint64_t address)
{
	const struct code_range *range = space_find(space, address - 1);
	if (!range || !range->code->image)
		return address != 0;
	struct code *code = range->code;
	uint64_t offset = address - range->bias, answer = map_get(&known_of(code)->returns, offset, 0);
	if (!answer) {
		answer = 1U + (follows_call(code, offset) || returns_from_signal(code->image, offset) ||
		               ends_fiber(code->image, offset) || runtime_of_address(code->image, offset)->rule);
		map_put(&known_of(code)->returns, offset, 0, answer);
	}
	return answer > 1;
}

static enum walk_end find_caller(const struct walker *walker, const struct traced_frame *frame,
                                 struct registers *caller)
{
	const struct registers *registers = &walker->registers;
	uint64_t base = registers->value[frame->base], word;
	if (!register_is_known(registers, frame->base))
		return WALK_LACKS_REGISTER;
	if (frame->is_loaded && !stack_read(walker->memory, base + (uint64_t)frame->load_offset, &base))
		return WALK_PAST_COPY;
	uint64_t cfa = base + (uint64_t)frame->cfa_offset;
	if (cfa <= registers->value[REGISTER_SP])
		return WALK_NO_RULE;
	if (!stack_read(walker->memory, cfa - WORD, &word))
		return WALK_PAST_COPY;
	*caller = *registers;
	caller->known &= CALLEE_SAVED_REGISTERS;
	register_set(caller, REGISTER_SP, cfa);
	register_set(caller, REGISTER_PC, word);
	for (unsigned i = 0; i < REGISTER_COUNT; i++) {
		if (!(CALLEE_SAVED_REGISTERS & REGISTER_BIT(i)) || frame->slots[i] == SLOT_NOT_SAVED)
			continue;
		caller->known &= ~REGISTER_BIT(i);
		if (frame->slots[i] != SLOT_LOST && stack_read(walker->memory, cfa + (uint64_t)frame->slots[i], &word))
			register_set(caller, i, word);
	}
	return may_return_to(walker->space, caller->value[REGISTER_PC]) ? WALK_WHOLE : WALK_NO_RULE;
}

bool no_cfi_step(struct walker *walker)
{
	struct walk *walk = walker->walk;
	struct registers caller;
	uint64_t pc = walker->registers.value[REGISTER_PC];
	const struct code_range *range = space_find(walker->space, pc - walker->is_return_address);
	const struct traced_frame *traced =
	    traced_frame_at(range->code, pc - range->bias, walker->is_return_address);
	struct traced_frame frame = traced ? *traced : (struct traced_frame){0};
	walk->end = traced ? find_caller(walker, &frame, &caller) : WALK_NO_RULE;
	if (walk->end != WALK_WHOLE)
		return false;
	if (frame.is_guess && !walker->count_before_guess)
		walker->count_before_guess = walk->count;
	walker->registers = caller;
	walker->is_return_address = true;
	return true;
}

bool no_cfi_function_start(struct code *code, uint64_t offset, uint64_t *start)
{
	// A runtime's code need not keep to the ABI.
	*start = 0;
	if (runtime_of_address(code->image, offset)->rule)
		return false;
	struct map *starts = &known_of(code)->starts;
	if (!map_get(starts, offset, 0))
		map_put(starts, offset, 0, 1 + flow_guess_start(code->image, offset));
	*start = map_get(starts, offset, 0) - 1;
	return *start != 0;
}
