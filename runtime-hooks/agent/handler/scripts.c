// Copies the interrupted thread's script frames, by the collector's recipe. Runs in the signal handler.
#include "runtime-hooks/agent/state.h"

// A new thread's state is at the head of the list. The collector finds the others. Ruby adds a state as a
// thread is created, so many may be newer by the time that it runs.
enum { THREADS_SEARCHED = 4, THREADS_SEARCHED_IN_RUBY = 16, LEAST_ROOM = 48, IDENTITIES_AT_ONCE = 32 };

struct own_memory {
	struct script_memory memory;
	const struct thread_slot *slot;
	uint64_t sp;
	uint64_t page[SCRIPT_PAGE / sizeof(uint64_t)];
};

static const uint8_t *read_own_page(struct script_memory *memory, uint64_t address)
{
	struct own_memory *own = (struct own_memory *)memory;
	const struct stack_bounds *stack = &own->slot->stack;
	if (own->sp >= stack->low && address + SCRIPT_PAGE > own->sp && address + SCRIPT_PAGE <= stack->top &&
	    address >= stack->low + 2 * agent->page_size)
		return (const uint8_t *)address;
	return raw_read_own(own->slot->tid, own->page, address, SCRIPT_PAGE) == SCRIPT_PAGE
	           ? (const uint8_t *)own->page
	           : NULL;
}

static bool gather_own(struct script_memory *memory, uint64_t *const *pointers, size_t count)
{
	struct iovec from[MOST_GATHERED], to[MOST_GATHERED];
	if (!count)
		return true;
	for (size_t i = 0; i < count; i++) {
		from[i] = (struct iovec){(void *)*pointers[i], sizeof(uint64_t)};
		to[i] = (struct iovec){pointers[i], sizeof(uint64_t)};
	}
	return raw_syscall(SYS_process_vm_readv, ((struct own_memory *)memory)->slot->tid, to, count, from, count,
	                   0) == (long)(count * sizeof(uint64_t));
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
	struct iovec from[IDENTITIES_AT_ONCE];
	uint64_t words[IDENTITIES_AT_ONCE * LONGEST_SCRIPT_IDENTITY / sizeof(uint64_t)];
	struct captured_frame *asked[IDENTITIES_AT_ONCE];
	size_t size = min_u64(recipe->identity_size, LONGEST_SCRIPT_IDENTITY), batch = 0;
	for (size_t i = 0; i < count && size; i++) {
		// The collector takes a recursive call's from the frame before.
		if (script_function_of(&frames[i]) && (!i || frames[i].words[0] != frames[i - 1].words[0])) {
			from[batch] = (struct iovec){
			    (void *)(script_function_of(&frames[i]) + (uint64_t)recipe->identity_offset), size};
			asked[batch++] = &frames[i];
		}
		if (!batch || (batch < IDENTITIES_AT_ONCE && i + 1 < count))
			continue;
		struct iovec to = {words, batch * size};
		long got = raw_syscall(SYS_process_vm_readv, tid, &to, 1, from, batch, 0);
		for (size_t j = 0; j < batch && got >= (long)((j + 1) * size); j++)
			asked[j]->identity = script_identity(words + j * size / sizeof *words, size);
		batch = 0;
	}
}

size_t scripts_room(const struct thread_slot *slot)
{
	const struct channel *channel = agent->channel;
	return channel->has_script_recipe
	           ? min_u64(LEAST_ROOM + slot->script_depth * 3 / 2, channel->script_recipe.most_frames)
	           : 0;
}

bool scripts_capture(struct thread_slot *slot, const ucontext_t *context, struct sample_message *sample,
                     struct captured_frame *frames)
{
	const struct script_recipe *recipe = &agent->channel->script_recipe;
	struct own_memory own;
	own.memory = (struct script_memory){read_own_page, .gather = gather_own};
	own.slot = slot;
	own.sp = context_sp(context);
	uint64_t state = find_state(recipe, &own);
	size_t count = state ? sample->script_room : 0;
	sample->script_end = state ? script_capture(recipe, &own.memory, state, frames, &count) : CAPTURE_NONE;
	sample->script_count = (uint32_t)count;
	bool wants_more = sample->script_end == CAPTURE_FULL && count < recipe->most_frames;
	slot->script_depth = wants_more ? recipe->most_frames : count;
	if (!wants_more)
		add_identities(recipe, slot->tid, frames, count);
	return !wants_more;
}
