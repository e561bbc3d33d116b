// Nearly every frame needs only PC, SP and FP and a rule of a few bytes. When one turns out to need another
// register, the walk starts again and restores them all.
#include "unwind/walk.h"

#include "unwind/cfi/cfi.h"
#include "unwind/frame_pointer.h"
#include "unwind/no_cfi.h"
#include "unwind/runtime.h"

enum { CACHE_BITS = 12 };

struct cached_rule {
	uint64_t key; // the PC, doubled, plus 1 for a return address
	uint64_t place;
	struct rule rule;
	struct cached_rule *last_caller; // or NULL
};

void rule_cache_free(struct rule_cache *cache)
{
	free(cache->entries);
	cache->entries = NULL;
}

__attribute__((noinline)) static struct cached_rule look_up(const struct space *space, uint64_t pc,
                                                            bool is_return_address)
{
	const struct code_range *range = space_find(space, pc - is_return_address);
	if (!range)
		return (struct cached_rule){0};
	return (struct cached_rule){pc << 1 | is_return_address, place_in(range, pc - is_return_address),
	                            code_rule(range->code, pc - range->bias, is_return_address)};
}

static inline struct cached_rule *rule_at(const struct walker *walker, uint64_t pc, bool is_return_address)
{
	struct cached_rule *entry = &walker->cache[(pc ^ pc >> CACHE_BITS) & ((1 << CACHE_BITS) - 1)];
	if (!LIKELY(entry->key == (pc << 1 | is_return_address)))
		*entry = look_up(walker->space, pc, is_return_address);
	return entry;
}

// The CPU can go on with a guess before it has loaded the return address, which a hash of that would wait for.
static inline struct cached_rule *rule_of_caller(const struct walker *walker, struct cached_rule *callee,
                                                 uint64_t pc)
{
	struct cached_rule *guess = callee->last_caller;
	if (LIKELY(guess && guess->key == (pc << 1 | 1)))
		return guess;
	return callee->last_caller = rule_at(walker, pc, true);
}

// Adds frames for as long as simple rules apply. Returns true if the last frame needs more than that, by
// `*rule`, and false if the walk has ended.
static bool walk_simple_frames(struct walker *walker, struct rule *rule)
{
	struct walk *walk = walker->walk;
	struct registers *registers = &walker->registers;
	const struct stack_memory memory = *walker->memory;
	struct frame *frame = walk->frames + walk->count, *limit = walk->frames + walk->most, *first = frame;
	struct frame_registers at = frame_registers_of(registers), caller;
	bool fp_known = register_is_known(registers, REGISTER_FP), is_return_address = walker->is_return_address;
	bool has_link = HAS_LINK_REGISTER && register_is_known(registers, REGISTER_RETURN), needs_more = false;
	walk->end = WALK_FRAME_LIMIT;
	for (struct cached_rule *entry = rule_at(walker, at.pc, is_return_address); frame != limit;
	     entry = rule_of_caller(walker, entry, at.pc)) {
		struct rule simple = entry->rule;
		*frame++ = (struct frame){at.pc - is_return_address, entry->place, at.sp};
		bool sp_is_lower_bound = HAS_LINK_REGISTER && walker->sp_is_lower_bound;
		// Without an exact SP, only the frame record locates the frame.
		if (sp_is_lower_bound && simple.kind == RULE_FROM_SP)
			simple = (struct rule){-simple.fp_offset, simple.fp_offset, simple.return_offset,
			                       simple.fp_offset ? RULE_FROM_FP : RULE_NONE};
		bool applies = (simple.kind == RULE_FROM_SP || (simple.kind == RULE_FROM_FP && fp_known)) &&
		               (rule_return_offset(simple) || has_link);
		if (!LIKELY(applies && !(walker->restores_all && simple.from_cfi && !sp_is_lower_bound))) {
			*rule = simple;
			needs_more = true;
			break;
		}
		enum step step = rule_step(simple, at, registers->value[REGISTER_RETURN], &memory, &caller);
		if (LIKELY(step == STEPPED)) {
			if (simple.fp_offset)
				fp_known = true;
		} else if (step == STEPPED_WITHOUT_FP) {
			// A slot that is below SP has just been popped into the register.
			fp_known &= caller.sp + (uint64_t)simple.fp_offset < at.sp;
		} else {
			walk->end = step == STEP_PAST_COPY ? WALK_PAST_COPY : WALK_NO_RULE;
			break;
		}
		at = caller;
		is_return_address = true;
		has_link = false;
		if (HAS_LINK_REGISTER)
			walker->sp_is_lower_bound = simple.cfa_is_lower_bound;
		// Hand-made stacks end in a null return address. Only CFI, with no guess before it, is trusted to have
		// found one.
		if (!LIKELY(at.pc)) {
			walk->end = simple.from_cfi && !walker->is_guessing ? WALK_WHOLE : WALK_NO_RULE;
			break;
		}
	}
	if (frame - first > 1)
		set_frame_registers(registers, at, fp_known);
	walker->is_return_address = is_return_address;
	walk->count = (size_t)(frame - walk->frames);
	return needs_more;
}

// Steps out of the last frame by its whole CFI row. Returns false if the walk has ended.
static bool step_by_row(struct walker *walker)
{
	static const enum walk_end end_of[] = {
	    [EVALUATION_LACKS_REGISTER] = WALK_LACKS_REGISTER,
	    [EVALUATION_LACKS_MEMORY] = WALK_PAST_COPY,
	    [EVALUATION_INVALID] = WALK_NO_RULE,
	};
	uint64_t address = walker->registers.value[REGISTER_PC] - walker->is_return_address;
	const struct code_range *range = space_find(walker->space, address);
	bool was_signal_frame;
	enum evaluation status = range && range->code->image && !walker->sp_is_lower_bound
	                             ? cfi_step(range->code->image, address - range->bias, walker->memory,
	                                        &walker->registers, &was_signal_frame)
	                             : EVALUATION_INVALID;
	if (status != EVALUATED) {
		walker->walk->end = end_of[status];
		return false;
	}
	walker->is_return_address = !was_signal_frame;
	return true;
}

bool walker_step_by_fp(struct walker *walker)
{
	struct registers *registers = &walker->registers;
	struct frame_registers at = frame_registers_of(registers), caller;
	enum walk_end *end = &walker->walk->end;
	*end = !register_is_known(registers, REGISTER_FP) ? WALK_LACKS_REGISTER
	       : at.fp < at.sp                            ? WALK_NO_RULE
	                                                  : WALK_PAST_COPY;
	if (*end != WALK_PAST_COPY || rule_step(frame_record_rule, at, 0, walker->memory, &caller) != STEPPED)
		return false;
	set_frame_registers(registers, caller, true);
	walker->sp_is_lower_bound = frame_record_rule.cfa_is_lower_bound;
	walker->is_return_address = true;
	return true;
}

static struct fallback *fallback_of(const struct walk *walk)
{
	return walk->jit_fallback && !walk->frames[walk->count - 1].place ? walk->jit_fallback : walk->fallback;
}

// On WALK_LACKS_REGISTER, the walker is left at the last frame.
static void walk_on(struct walker *walker)
{
	struct walk *walk = walker->walk;
	struct rule rule = {0};
	while (walk_simple_frames(walker, &rule)) {
		if (rule.kind == RULE_RUNTIME) {
			if (!runtime_unwinders[rule.runtime]->step(walker))
				return;
		} else if (rule.kind == RULE_TRACED) {
			if (!no_cfi_step(walker))
				return;
		} else if (rule.kind == RULE_SIGNAL) {
			walk->end = walker->sp_is_lower_bound ? WALK_NO_RULE : WALK_PAST_COPY;
			if (walker->sp_is_lower_bound || !undo_signal(walker->memory, &walker->registers))
				return;
			walker->is_return_address = false;
		} else if (rule.kind == RULE_NONE && fallback_of(walk)) {
			if (!fallback_of(walk)->step(fallback_of(walk), walker))
				return;
		} else if (rule.kind == RULE_NONE || rule.kind == RULE_ROOT) {
			walk->end = rule.kind == RULE_ROOT ? WALK_WHOLE : WALK_NO_RULE;
			return;
		} else if (rule.kind != RULE_COMPLEX && !(walker->restores_all && rule.from_cfi)) {
			walk->end = WALK_LACKS_REGISTER;
			return;
		} else if (!step_by_row(walker)) {
			return;
		}
	}
}

// A guess at FP is kept only if the walk then reaches the root or the frame limit.
static bool walk_on_with_guess(const struct walker *stuck, uint64_t fp)
{
	struct walker walker = *stuck;
	struct walk *walk = walker.walk;
	size_t count = walk->count--;
	register_set(&walker.registers, REGISTER_FP, fp);
	walker.is_guessing = true;
	walk->count_with_guess = 0;
	walk_on(&walker);
	if (walk->end == WALK_WHOLE || walk->end == WALK_FRAME_LIMIT)
		return true;
	walk->count_with_guess = walk->count;
	walk->count = count;
	walk->end = WALK_LACKS_REGISTER;
	return false;
}

static void recover_frame_pointer(const struct walker *walker)
{
	uint64_t guesses[MOST_FRAME_POINTER_GUESSES];
	size_t count = guess_frame_pointer(walker->space, &walker->registers, walker->is_return_address,
	                                   walker->memory, guesses);
	for (size_t i = 0; i < count && !walk_on_with_guess(walker, guesses[i]); i++)
		;
}

// A blocked thread's link register cannot be read, and its innermost function may have saved it nowhere.
static void recover_link_register(const struct walker *stuck)
{
	if (!HAS_LINK_REGISTER)
		return;
	struct walker walker = *stuck;
	struct walk *walk = walker.walk;
	uint64_t pc = walker.registers.value[REGISTER_PC];
	uint64_t sp = walker.registers.value[REGISTER_SP] + (uint64_t)rule_at(&walker, pc, false)->rule.cfa_offset;
	struct leaf_caller caller;
	if (walk->most < 3 || !guess_leaf_caller(walker.space, pc, sp, walker.memory, &caller))
		return;
	const struct code_range *range = space_find(walker.space, caller.function);
	walk->frames[walk->count++] =
	    (struct frame){caller.function, range ? place_in(range, caller.function) : 0, sp};
	register_set(&walker.registers, REGISTER_FP, caller.record);
	walker.is_guessing = true;
	if (walker_step_by_fp(&walker))
		walk_on(&walker);
	if (walk->end == WALK_WHOLE || walk->end == WALK_FRAME_LIMIT)
		return;
	walk->count = 1;
	walk->end = WALK_LACKS_REGISTER;
}

static bool lacks_link_register(const struct walker *walker)
{
	if (!HAS_LINK_REGISTER || walker->walk->count != 1 || walker->is_return_address)
		return false;
	struct rule rule = rule_at(walker, walker->registers.value[REGISTER_PC], false)->rule;
	return rule.kind == RULE_FROM_SP && !rule.return_offset;
}

void walk_stack(struct walk *walk, const struct space *space, struct rule_cache *cache,
                const struct registers *registers, const struct stack_memory *memory)
{
	if (!cache->entries)
		cache->entries = must_calloc(1 << CACHE_BITS, sizeof *cache->entries);
	else if (cache->version != space->version)
		memset(cache->entries, 0, sizeof *cache->entries << CACHE_BITS);
	cache->version = space->version;

	struct walker walker = {walk, space, cache->entries, memory, false, *registers, walk->starts_at_call};
	walk->count = walk->other_stack_size = walk->count_with_guess = 0;
	walk_on(&walker);
	if (walk->end == WALK_LACKS_REGISTER && register_is_known(&walker.registers, REGISTER_FP)) {
		walker = (struct walker){walk, space, cache->entries, memory, true, *registers, walk->starts_at_call};
		walk->count = 0;
		walk_on(&walker);
	}
	if (walk->end == WALK_LACKS_REGISTER && !register_is_known(&walker.registers, REGISTER_FP))
		(lacks_link_register(&walker) ? recover_link_register : recover_frame_pointer)(&walker);
	// A wrong guess leads to a stale return address, whose callers then lead nowhere.
	if (walk->end == WALK_NO_RULE && walker.count_before_guess && walk->frames[walk->count - 1].place)
		walk->count = walker.count_before_guess;
	walk->last_sp = walker.registers.value[REGISTER_SP];
}
