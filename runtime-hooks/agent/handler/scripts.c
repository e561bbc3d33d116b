// Copies the interrupted thread's script frames, by the collector's recipe. Runs in the signal handler.
#include "runtime-hooks/agent/state.h"

// A new thread's state is at the head of the list. The collector finds the others. Ruby adds a state as a
// thread is created, so many may be newer by the time that it runs.
enum { THREADS_SEARCHED = 4, THREADS_SEARCHED_IN_RUBY = 16, LEAST_ROOM = 48 };

struct own_memory {
	struct script_memory memory;
	struct thread_slot *slot;
	uint64_t sp;
	struct script_reads ahead; // the fields that were read ahead
	struct {
		uint64_t fields[MOST_SCRIPT_FIELDS], page[SCRIPT_PAGE / sizeof(uint64_t)];
	} copied;
};

static bool is_on_live_stack(const struct own_memory *own, uint64_t page)
{
	const struct stack_bounds *stack = &own->slot->stack;
	return own->sp >= stack->low && page + SCRIPT_PAGE > own->sp && page + SCRIPT_PAGE <= stack->top &&
	       page >= stack->low + 2 * agent->page_size;
}

static const uint8_t *read_own_page(struct script_memory *memory, uint64_t address)
{
	struct own_memory *own = (struct own_memory *)memory;
	if (is_on_live_stack(own, address))
		return (const uint8_t *)address;
	if (address != own->ahead.first_page)
		own->ahead.first_page =
		    raw_read_own(own->slot->tid, own->copied.page, address, SCRIPT_PAGE) == SCRIPT_PAGE ? address : 0;
	return own->ahead.first_page ? (const uint8_t *)own->copied.page : NULL;
}

static size_t find_field(const struct script_reads *reads, uint64_t address)
{
	size_t at = 0;
	while (at < reads->field_count && reads->fields[at] != address)
		at++;
	return at;
}

static bool read_own_field(struct script_memory *memory, uint64_t address, uint64_t *word)
{
	struct own_memory *own = (struct own_memory *)memory;
	struct script_reads *next = &own->slot->script_reads;
	size_t at = find_field(&own->ahead, address);
	if (at < own->ahead.field_count)
		*word = own->copied.fields[at];
	else if (!script_read_word(memory, address, word))
		return false;
	if (next->field_count < MOST_SCRIPT_FIELDS && find_field(next, address) == next->field_count &&
	    !is_on_live_stack(own, address & -(uint64_t)SCRIPT_PAGE))
		next->fields[next->field_count++] = address;
	return true;
}

static void read_ahead(struct own_memory *own)
{
	struct script_reads *last = &own->slot->script_reads, *ahead = &own->ahead;
	struct iovec pieces[MOST_SCRIPT_FIELDS + 1];
	// The fields end where the page begins.
	size_t unused = MOST_SCRIPT_FIELDS - last->field_count;
	for (size_t i = 0; i < MOST_SCRIPT_FIELDS; i++) {
		ahead->fields[i] = i < unused ? 0 : last->fields[i - unused];
		pieces[i] = (struct iovec){(void *)ahead->fields[i], sizeof(uint64_t)};
		own->copied.fields[i] = 0;
	}
	pieces[MOST_SCRIPT_FIELDS] = (struct iovec){(void *)last->first_page, SCRIPT_PAGE};
	size_t size =
	    unused * sizeof(uint64_t) + raw_gather_own(own->slot->tid, own->copied.fields + unused, pieces + unused,
	                                               last->field_count + !!last->first_page);
	ahead->field_count = min_u64(size / sizeof(uint64_t), MOST_SCRIPT_FIELDS);
	ahead->first_page = size == sizeof own->copied ? last->first_page : 0;
	last->field_count = 0;
}

static bool load_own_last_words(struct script_memory *memory, struct captured_frame *frames, size_t count)
{
	struct iovec pieces[MOST_GATHERED];
	uint64_t words[MOST_GATHERED];
	for (size_t i = 0; i < count; i++)
		pieces[i] = (struct iovec){(void *)frames[i].words[SCRIPT_WORDS - 1], sizeof *words};
	if (raw_gather_own(((struct own_memory *)memory)->slot->tid, words, pieces, count) != count * sizeof *words)
		return false;
	for (size_t i = 0; i < count; i++)
		// NOLINTNEXTLINE(clang-analyzer-core.uninitialized.Assign): a system call fills them
		frames[i].words[SCRIPT_WORDS - 1] = words[i];
	return true;
}

static bool is_own_state(const struct script_recipe *recipe, struct own_memory *own, uint64_t state)
{
	uint64_t handle = script_thread_handle(recipe, &own->memory, state);
	return handle && handle == own->slot->handle;
}

static uint64_t find_state(const struct script_recipe *recipe, struct own_memory *own)
{
	_Atomic uint64_t *known = &agent->channel->threads[own->slot - agent->slots].script_state;
	uint64_t state = *known;
	if (state && recipe->thread_handle && is_own_state(recipe, own, state))
		return state;
	uint64_t first = state = script_follow(&own->memory, recipe->root, &recipe->to_first_thread);
	for (int i = 0; state && recipe->thread_handle && !is_own_state(recipe, own, state); i++) {
		if (i == (recipe->array.frame_size ? THREADS_SEARCHED_IN_RUBY : THREADS_SEARCHED))
			return 0;
		state = script_next_thread(recipe, &own->memory, state, first);
	}
	*known = state;
	return state;
}

// The function may be freed before the collector reads it.
static void add_identities(const struct script_recipe *recipe, int tid, struct captured_frame *frames,
                           size_t count)
{
	struct iovec from[MOST_GATHERED];
	uint64_t words[MOST_GATHERED * LONGEST_SCRIPT_IDENTITY / sizeof(uint64_t)];
	struct captured_frame *asked[MOST_GATHERED];
	size_t size = min_u64(recipe->identity_size, LONGEST_SCRIPT_IDENTITY), batch = 0;
	for (size_t i = 0; i < count && size; i++) {
		// The collector takes a recursive call's from the frame before.
		if (script_function_of(&frames[i]) && (!i || frames[i].words[0] != frames[i - 1].words[0])) {
			from[batch] = (struct iovec){
			    (void *)(script_function_of(&frames[i]) + (uint64_t)recipe->identity_offset), size};
			asked[batch++] = &frames[i];
		}
		if (!batch || (batch < MOST_GATHERED && i + 1 < count))
			continue;
		size_t got = raw_gather_own(tid, words, from, batch);
		for (size_t j = 0; j < batch && got >= (j + 1) * size; j++)
			asked[j]->identity = script_identity(words + j * size / sizeof *words, size);
		batch = 0;
	}
}

size_t scripts_room(const struct thread_slot *slot)
{
	const struct channel *channel = agent->channel;
	return channel->has_script_recipe
	           ? min_u64(LEAST_ROOM + slot->script_reads.depth * 3 / 2, channel->script_recipe.most_frames)
	           : 0;
}

bool scripts_capture(struct thread_slot *slot, uintptr_t sp, struct sample_message *sample,
                     struct captured_frame *frames)
{
	const struct script_recipe *recipe = &agent->channel->script_recipe;
	struct own_memory own;
	own.memory = (struct script_memory){read_own_page, 0, NULL, read_own_field, load_own_last_words};
	own.slot = slot;
	own.sp = sp;
	read_ahead(&own);
	uint64_t state = find_state(recipe, &own);
	size_t count = state ? sample->script_room : 0;
	sample->script_end = state ? script_capture(recipe, &own.memory, state, frames, &count) : CAPTURE_NONE;
	sample->script_count = (uint32_t)count;
	bool wants_more = sample->script_end == CAPTURE_FULL && count < recipe->most_frames;
	slot->script_reads.depth = wants_more ? recipe->most_frames : count;
	slot->script_reads.first_page = 0;
	for (size_t i = 0; i < count && !slot->script_reads.first_page; i++)
		if (!is_on_live_stack(&own, frames[i].address & -(uint64_t)SCRIPT_PAGE))
			slot->script_reads.first_page = frames[i].address & -(uint64_t)SCRIPT_PAGE;
	if (!wants_more)
		add_identities(recipe, slot->tid, frames, count);
	return !wants_more;
}
