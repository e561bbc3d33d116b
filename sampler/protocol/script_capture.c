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

uint64_t script_follow(struct script_memory *memory, uint64_t start, const struct pointer_path *path)
{
	for (size_t i = 0; i < min_u64(path->count, COUNT_OF(path->offsets)) && start; i++)
		if (!script_read_word(memory, start + (uint64_t)path->offsets[i], &start))
			return 0;
	return start;
}

enum capture_end script_capture(const struct script_recipe *recipe, struct script_memory *memory,
                                uint64_t thread_state, struct captured_frame *frames, size_t *count)
{
	size_t room = *count;
	*count = 0;
	for (uint64_t address = script_follow(memory, thread_state, &recipe->to_top_frame); address; ++*count) {
		if (*count == room)
			return CAPTURE_FULL;
		struct captured_frame *frame = &frames[*count];
		frame->address = address;
		frame->identity = 0;
		for (size_t i = 0; i < SCRIPT_WORDS; i++)
			if (!script_read_word(memory, address + (uint64_t)recipe->words[i], &frame->words[i]))
				return CAPTURE_BROKEN;
		if (!script_read_word(memory, address + (uint64_t)recipe->previous, &address))
			return CAPTURE_BROKEN;
	}
	return CAPTURE_WHOLE;
}
