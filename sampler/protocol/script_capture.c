// Runs in the signal handler too.
#include "sampler/protocol/script_capture.h"

bool script_read_word(struct script_memory *memory, uint64_t address, uint64_t *word)
{
	uint64_t page = address & -(uint64_t)SCRIPT_PAGE;
	if (address % sizeof *word || !page)
		return false;
	if (!memory->bytes || memory->address != page) {
		memory->address = page;
		memory->bytes = memory->read_page(memory, page);
	}
	if (memory->bytes)
		__builtin_memcpy(word, memory->bytes + (address - page), sizeof *word);
	return memory->bytes;
}

static uint64_t word_at(struct script_memory *memory, uint64_t base, int32_t offset)
{
	uint64_t word = 0;
	return base && (memory->read_field ?: script_read_word)(memory, base + (uint64_t)offset, &word) ? word : 0;
}

uint64_t script_follow(struct script_memory *memory, uint64_t start, const struct pointer_path *path)
{
	for (size_t i = 0; i < min_u64(path->count, COUNT_OF(path->offsets)); i++)
		start = word_at(memory, start, path->offsets[i]);
	return start;
}

uint64_t script_thread_handle(const struct script_recipe *recipe, struct script_memory *memory,
                              uint64_t thread_state)
{
	const struct frame_array *array = &recipe->array;
	uint64_t context = array->frame_size ? word_at(memory, thread_state, array->context) : 0;
	uint64_t holder =
	    recipe->handle_holder ? word_at(memory, thread_state, recipe->handle_holder) : thread_state;
	uint64_t handle = word_at(memory, holder, recipe->thread_handle);
	// A state that has ended keeps its handle, while the native thread may go on to run another.
	bool has_ended = array->frame_size && (word_at(memory, context, array->owner) != thread_state ||
	                                       !word_at(memory, context, array->top_frame));
	return has_ended ? 0 : handle;
}

uint64_t script_next_thread(const struct script_recipe *recipe, struct script_memory *memory,
                            uint64_t thread_state, uint64_t first)
{
	uint64_t next = word_at(memory, thread_state, recipe->next_thread);
	return next == first ? 0 : next;
}

static bool copy_frame(const struct script_recipe *recipe, struct script_memory *memory, uint64_t address,
                       struct captured_frame *frame)
{
	frame->address = address;
	frame->identity = 0;
	for (size_t i = 0; i < SCRIPT_WORDS; i++)
		if (!script_read_word(memory, address + (uint64_t)recipe->words[i], &frame->words[i]))
			return false;
	return true;
}

static bool load_last_words(struct script_memory *memory, struct captured_frame *frames, size_t count)
{
	for (size_t i = 0; i < count; i += memory->load_last_words ? MOST_GATHERED : 1) {
		uint64_t *last = &frames[i].words[SCRIPT_WORDS - 1];
		if (memory->load_last_words
		        ? !memory->load_last_words(memory, frames + i, min_u64(count - i, MOST_GATHERED))
		        : !script_read_word(memory, *last, last))
			return false;
	}
	return true;
}

static enum capture_end capture_array(const struct script_recipe *recipe, struct script_memory *memory,
                                      uint64_t thread_state, struct captured_frame *frames, size_t room,
                                      size_t *count)
{
	const struct frame_array *array = &recipe->array;
	uint64_t context = word_at(memory, thread_state, array->context);
	uint64_t top = word_at(memory, context, array->top_frame), stack = word_at(memory, context, array->stack);
	uint64_t end = stack + word_at(memory, context, array->words_in_stack) * sizeof(uint64_t);
	uint64_t native_address = word_at(memory, context, array->native_address);
	if (top < stack || top > end || (end - top) % array->frame_size)
		return CAPTURE_BROKEN;
	for (; top < end && *count < room; top += array->frame_size, ++*count)
		if (!copy_frame(recipe, memory, top, &frames[*count]))
			return CAPTURE_BROKEN;
	if (!load_last_words(memory, frames, *count))
		return CAPTURE_BROKEN;
	if (*count == room)
		return CAPTURE_FULL;
	frames[*count] = (struct captured_frame){context};
	frames[(*count)++].words[SCRIPT_WORDS - 1] = native_address;
	return CAPTURE_WHOLE;
}

enum capture_end script_capture(const struct script_recipe *recipe, struct script_memory *memory,
                                uint64_t thread_state, struct captured_frame *frames, size_t *count)
{
	size_t room = *count;
	*count = 0;
	if (recipe->array.frame_size)
		return capture_array(recipe, memory, thread_state, frames, room, count);
	for (uint64_t address = script_follow(memory, thread_state, &recipe->to_top_frame); address; ++*count) {
		if (*count == room)
			return CAPTURE_FULL;
		if (!copy_frame(recipe, memory, address, &frames[*count]) ||
		    !script_read_word(memory, address + (uint64_t)recipe->previous, &address))
			return CAPTURE_BROKEN;
	}
	return CAPTURE_WHOLE;
}
