// Captures script frames from outside.
//
// A running thread changes its frames faster than they can be followed. So one call copies their pages twice,
// and frames that are the same in both copies were there together. A brief call seldom lasts that long, so the
// first copy counts on its own too, as far as it has a chain of calls that was once seen while the thread
// stood still, as during an interrupt.
#include "sampler/pipeline/state.h"
#include "sampler/target/target.h"

#define LONGEST_SEARCH_INTERVAL (200 * MILLISECOND)
// The pages of the outer frames are left out, since those change slowly.
enum {
	MOST_PAGES = 6,
	MOST_TRIES = 12,
	TRIES_FOR_ALL_FRAMES = 3,
	MOST_THREAD_STATES = 1 << 15,
	MOST_CHAINS = 1 << 16
};

struct outside_memory {
	struct script_memory memory;
	int tid;
	uint64_t addresses[MOST_PAGES]; // of the first pages that were asked for
	size_t count;
	const uint8_t *copies; // of those, or NULL
	size_t copied;
	bool has_missed; // one of the first was not among the copies
	uint8_t page[SCRIPT_PAGE];
};

static const uint8_t *read_outside_page(struct script_memory *memory, uint64_t address)
{
	struct outside_memory *outside = (struct outside_memory *)memory;
	size_t at = 0;
	while (at < outside->count && outside->addresses[at] != address)
		at++;
	if (at < outside->copied)
		return outside->copies + at * SCRIPT_PAGE;
	if (at == outside->count && at < MOST_PAGES) {
		outside->addresses[outside->count++] = address;
		outside->has_missed = true;
	}
	return target_read_memory(outside->tid, address, outside->page, SCRIPT_PAGE) == SCRIPT_PAGE ? outside->page
	                                                                                            : NULL;
}

static void begin(struct outside_memory *outside, const struct thread *thread)
{
	outside->memory = (struct script_memory){read_outside_page};
	outside->tid = thread->task;
	outside->count = outside->copied = 0;
}

static bool is_state_of(struct thread *thread, struct outside_memory *outside, uint64_t state)
{
	uint64_t handle = script_thread_handle(&thread->process->script.recipe, &outside->memory, state);
	return handle && thread_has_handle(thread, handle);
}

static uint64_t search_states(struct thread *thread, struct outside_memory *outside)
{
	const struct script_recipe *recipe = &thread->process->script.recipe;
	uint64_t first = script_follow(&outside->memory, recipe->root, &recipe->to_first_thread), state = first;
	if (!recipe->thread_handle)
		return thread->task == thread->process->pid ? state : 0;
	for (size_t i = 0; state && i < MOST_THREAD_STATES; i++) {
		if (is_state_of(thread, outside, state))
			return state;
		state = script_next_thread(recipe, &outside->memory, state, first);
	}
	return 0;
}

// Many a thread has none, so those are looked for ever more rarely.
uint64_t scripts_find_state(struct thread *thread)
{
	struct script_thread *script = &thread->script;
	struct process *process = thread->process;
	uint64_t now = clock_now();
	struct outside_memory outside;
	begin(&outside, thread);
	if (script->state &&
	    (!process->script.recipe.thread_handle || is_state_of(thread, &outside, script->state)))
		return script->state;
	uint64_t age = saturating_sub(script->searched_at, max_u64(thread->logged.begin, process->script.began));
	if (!script->state && process->threads.count > 8 &&
	    now - script->searched_at < min_u64(age / 4, LONGEST_SEARCH_INTERVAL))
		return 0;
	script->searched_at = now;
	script->state = search_states(thread, &outside);
	if (script->state && process->channel && thread->slot)
		process->channel->threads[(thread->slot - 1) % MOST_THREADS].script_state = script->state;
	return script->state;
}

static enum capture_end capture(struct thread *thread, struct outside_memory *outside, uint64_t state,
                                size_t which)
{
	const struct script_recipe *recipe = &thread->process->script.recipe;
	__auto_type frames = &thread->process->collector->scripts.captured[which];
	array_reserve(frames, frames->count = recipe->most_frames);
	outside->memory.bytes = NULL;
	return script_capture(recipe, &outside->memory, state, frames->items, &frames->count);
}

enum capture_end scripts_capture_still(struct thread *thread, uint64_t state)
{
	struct outside_memory outside;
	begin(&outside, thread);
	return capture(thread, &outside, state, 0);
}

// How many of the outermost frames are the same. The innermost of those may have gone on to another
// instruction.
static size_t count_common(const struct scripts *scripts)
{
	const __auto_type first = &scripts->captured[0];
	const __auto_type second = &scripts->captured[1];
	size_t common = 0;
	while (common < min_u64(first->count, second->count)) {
		const struct captured_frame *a = &first->items[first->count - 1 - common],
		                            *b = &second->items[second->count - 1 - common];
		if (a->address != b->address || a->words[0] != b->words[0])
			break;
		common++;
		if (a->words[1] != b->words[1])
			break;
	}
	return common;
}

// The length of the longest known chain from the outermost frame. The instruction of a chain's innermost frame
// is no part of it.
static size_t count_known(struct script_process *script, const struct captured_frame *frames, size_t count,
                          bool stood_still)
{
	size_t known = 0;
	uint64_t chain = 0;
	if (script->chains.count >= MOST_CHAINS)
		map_free(&script->chains);
	for (size_t length = 1; length <= count; length++) {
		const struct captured_frame *frame = &frames[count - length];
		const uint64_t words[] = {chain, length > 1 ? frame[1].words[1] : 0, frame->address, frame->words[0],
		                          frame->words[2]};
		chain = script_identity(words, sizeof words);
		if (stood_still && length == count)
			map_put(&script->chains, chain, 0, 1);
		known = map_get(&script->chains, chain, 0) ? length : known;
	}
	return known;
}

enum capture_end scripts_capture_running(struct thread *thread, uint64_t state)
{
	struct scripts *scripts = &thread->process->collector->scripts;
	struct outside_memory outside;
	uint64_t addresses[2 * MOST_PAGES];
	if (!scripts->pages)
		scripts->pages = must_calloc(2 * MOST_PAGES, SCRIPT_PAGE);
	begin(&outside, thread);
	capture(thread, &outside, state, 0);
	for (int tries = 1; tries <= MOST_TRIES; tries++) {
		size_t count = outside.count;
		for (size_t i = 0; i < 2 * count; i++)
			addresses[i] = outside.addresses[i % count];
		if (!target_read_pieces(thread->task, addresses, 2 * count, SCRIPT_PAGE, scripts->pages)) {
			begin(&outside, thread);
			capture(thread, &outside, state, 0);
			continue;
		}
		outside.copied = count;
		outside.has_missed = false;
		outside.copies = scripts->pages;
		enum capture_end end = capture(thread, &outside, state, 0);
		outside.copies += count * SCRIPT_PAGE;
		if (end == CAPTURE_BROKEN || capture(thread, &outside, state, 1) != end || outside.has_missed)
			continue;
		__auto_type frames = &scripts->captured[0];
		bool stood_still = !memcmp(scripts->pages, outside.copies, count * SCRIPT_PAGE);
		size_t known = count_common(scripts);
		if (known)
			known = max_u64(known,
			                count_known(&thread->process->script, frames->items, frames->count, stood_still));
		// A generator is briefly on top without its callers, so a new outermost frame has to be seen twice.
		uint64_t outermost = known ? frames->items[frames->count - 1].address : 0;
		bool is_new = outermost && outermost != thread->script.outermost_frame;
		thread->script.outermost_frame = outermost ?: thread->script.outermost_frame;
		// To go on trying would favour the calls that last, so the others then count as their callers.
		if (!is_new && (known == frames->count ? known || !scripts->captured[1].count
		                                       : known && tries >= TRIES_FOR_ALL_FRAMES)) {
			memmove(frames->items, frames->items + frames->count - known, known * sizeof *frames->items);
			frames->count = known;
			return end;
		}
	}
	return CAPTURE_BROKEN;
}
