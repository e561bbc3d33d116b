// Lists an interpreter's frames by a recipe, without knowing the interpreter. The agent does that in its signal
// handler, and the collector for the threads that it reads from outside. Any pointer may be stale, so all
// memory is read by a call that cannot fault, a page at a time.
#pragma once

#include "base/common.h"

enum { SCRIPT_WORDS = 3, SCRIPT_PAGE = 4096, LONGEST_SCRIPT_IDENTITY = 32 };

// Each offset is added to the pointer so far, and the pointer there is loaded.
struct pointer_path {
	uint32_t count;
	int32_t offsets[3];
};

// Offsets of words are multiples of 8.
struct script_recipe {
	uint64_t root;
	struct pointer_path to_first_thread; // from the root to the newest thread state
	int32_t next_thread, thread_handle;  // in a thread state; both are 0 if the interpreter has only one
	struct pointer_path to_top_frame;    // from a thread state
	int32_t previous;                    // in a frame
	int32_t words[SCRIPT_WORDS];         // to copy from each frame; the first points to its function
	int32_t identity_offset;             // of bytes in a function that tell it from a later one at its address
	uint32_t identity_size;
	uint32_t most_frames;
};

struct captured_frame {
	uint64_t address, words[SCRIPT_WORDS];
	uint64_t identity; // 0 if it was not read
};

enum capture_end { CAPTURE_NONE, CAPTURE_WHOLE, CAPTURE_FULL, CAPTURE_BROKEN };

struct script_memory {
	// Gives the bytes of a page, which are good until the next call, or NULL.
	const uint8_t *(*read_page)(struct script_memory *memory, uint64_t address);
	uint64_t address;     // of the last page
	const uint8_t *bytes; // or NULL
};

bool script_read_word(struct script_memory *memory, uint64_t address, uint64_t *word);
// Gives 0 if a step fails.
uint64_t script_follow(struct script_memory *memory, uint64_t start, const struct pointer_path *path);
// Innermost first. `count` has the room at first.
enum capture_end script_capture(const struct script_recipe *recipe, struct script_memory *memory,
                                uint64_t thread_state, struct captured_frame *frames, size_t *count);

// A pointer to a function may have tags in its low bits.
static inline uint64_t script_function_of(const struct captured_frame *frame)
{
	return frame->words[0] & ~(uint64_t)7;
}

static inline uint64_t script_identity(const uint64_t *words, size_t size)
{
	uint64_t hash = 0;
	for (size_t i = 0; i < size / sizeof *words; i++)
		// NOLINTNEXTLINE(clang-analyzer-core.UndefinedBinaryOperatorResult): a system call fills them
		hash = hash_bits(hash ^ hash >> 29 ^ words[i], 64);
	return hash | 1;
}
