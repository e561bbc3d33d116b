// Names the JavaScript frames of a walk.
//
// A sample is read some time after it is taken. By then the closure in a frame has often been moved or freed,
// and another has its address. So a closure never names a frame. Machine code or bytecode does, if it has been
// seen with the same function both before and after the sample, or if the frame's closure agrees with it.
#include "sampler/runtimes/v8/v8.h"

enum { MOST_KNOWN = 1 << 17 };

struct review {
	struct v8 *v8;
	const struct stack_memory *memory;
	const struct walk *walk;
	uint64_t time;
	bool lacks_bytecode; // of a frame so far, whose function may be in the script of one of its callers
};

// 0 unless the frame has been built that far.
static uint64_t slot_of(const struct review *review, size_t index, int64_t offset)
{
	const struct walk *walk = review->walk;
	uint64_t word,
	    address = index + 1 < walk->count ? walk->frames[index + 1].sp - 2UL * WORD + (uint64_t)offset : 0;
	return address >= walk->frames[index].sp && stack_read(review->memory, address, &word) ? word : 0;
}

static const struct site *site_of_bytecode(struct review *review, size_t index, uint64_t bytecode)
{
	uint64_t closure = slot_of(review, index, review->v8->layout.frame_closure);
	const struct site *site = v8_bytecode_site(review->v8, bytecode, closure, review->time);
	review->lacks_bytecode |= !site;
	return site;
}

static const struct site *site_of_code(struct review *review, size_t index, struct machine_code *code)
{
	const struct v8_layout *layout = &review->v8->layout;
	struct site *site = &code->site;
	if (site->owner && review->time < site->known_since) {
		uint64_t owner_in_frame =
		    code->kind == CODE_BASELINE
		        ? slot_of(review, index, layout->frame_bytecode)
		        : v8_word(review->v8, slot_of(review, index, layout->frame_closure), layout->closure_function);
		site->known_since = owner_in_frame == site->owner ? review->time : site->known_since;
	}
	if (!site->owner || review->time < site->known_since)
		return NULL;
	return code->kind == CODE_BASELINE ? site_of_bytecode(review, index, site->owner) : site;
}

static void name_frame(struct review *review, size_t index)
{
	struct v8 *v8 = review->v8;
	struct frame *frame = &review->walk->frames[index];
	struct machine_code *code = map_get_pointer(&v8->code, frame->place >> 32, 0);
	const struct site *site;
	if (frame->place - v8->interpreter_place < v8->interpreter_size) {
		uint64_t bytecode = slot_of(review, index, v8->layout.frame_bytecode);
		// Until the interpreter has built the frame, the time is its own.
		if (!v8_is_pointer(bytecode) || (!index && !v8_bytecode_site(v8, bytecode, 0, review->time)))
			return;
		site = site_of_bytecode(review, index, bytecode);
	} else if (code && code->kind != CODE_REGEXP) {
		site = site_of_code(review, index, code);
	} else {
		return;
	}
	const struct code_range *range = site ? v8_function_range(v8, site->owner, site->identity) : NULL;
	*frame = (struct frame){range ? range->start : 0, range ? place_in(range, range->start) : 0, frame->sp};
	if (range && review->lacks_bytecode)
		v8_list_script(v8, range->start);
}

// Returns true if the space has changed.
static bool update_code(struct v8 *v8, const struct frame *frame, uint64_t time)
{
	if (!frame->place)
		return frame->address && v8->finds_code && v8_load_code(v8, frame->address);
	const struct machine_code *code = map_get_pointer(&v8->code, frame->place >> 32, 0);
	return code && code->site.checked_at < time && !v8_check_code(v8, (uint32_t)(frame->place >> 32));
}

void v8_forget(struct v8 *v8)
{
	v8_code_forget(v8);
	v8_functions_forget(v8);
	map_free_with_values(&v8->bytecodes);
	map_free(&v8->types);
	map_free(&v8->misses);
	map_free(&v8->listed);
}

bool v8_review_walk(struct v8 *v8, const struct observation *seen, struct walk *walk)
{
	if (v8->code.count + v8->functions.count + v8->bytecodes.count + v8->misses.count > MOST_KNOWN) {
		v8_forget(v8);
		return true;
	}
	v8->walk_began = clock_now();
	struct review review = {v8, &seen->memory, walk, seen->time ? seen->time : v8->walk_began};
	for (size_t i = 0; i < max_u64(walk->count, walk->count_with_guess); i++)
		if (update_code(v8, &walk->frames[i], review.time))
			return true;
	for (size_t i = 0; i < walk->count; i++)
		name_frame(&review, i);
	return false;
}
