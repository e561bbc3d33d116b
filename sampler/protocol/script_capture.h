// Lists an interpreter's frames by a recipe, without knowing the interpreter. The agent does that in its signal
// handler, and the collector for the threads that it reads from outside. Any pointer may be stale, so all
// memory is read by a call that cannot fault, a page at a time.
#pragma once

#include "base/common.h"

enum { SCRIPT_WORDS = 3, SCRIPT_PAGE = 4096, LONGEST_SCRIPT_IDENTITY = 32, MOST_GATHERED = 32 };

// Each offset is added to the pointer so far, and the pointer there is loaded.
struct pointer_path {
	uint32_t count;
	int32_t offsets[3];
};

// For frames that lie side by side at the end of a stack, the innermost first, in place of `to_top_frame` and
// `previous`. The last of a frame's words is then a pointer, and the word that it points to is captured.
// The context follows the outermost frame, as a frame with only the last word: that at `native_address`.
struct frame_array {
	uint32_t frame_size;                             // 0 if the frames are a list
	int32_t context;                                 // in a thread state; it changes with the fiber
	int32_t owner, top_frame, stack, words_in_stack; // in a context; the owner is the thread state
	int32_t native_address; // in a context; it points into the native stack that runs it, or is NULL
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
	int32_t handle_holder; // if not 0, `thread_handle` is in what this word of a thread state points to
	struct frame_array array;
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
	// These may be NULL. The first reads a word on the way to the frames, whose address seldom changes. The
	// second replaces the last word of up to MOST_GATHERED frames by the word that it points to.
	bool (*read_field)(struct script_memory *memory, uint64_t address, uint64_t *word);
	bool (*load_last_words)(struct script_memory *memory, struct captured_frame *frames, size_t count);
};

bool script_read_word(struct script_memory *memory, uint64_t address, uint64_t *word);
// Gives 0 if a step fails.
uint64_t script_follow(struct script_memory *memory, uint64_t start, const struct pointer_path *path);
// The pthread_t that runs a thread state, or 0.
uint64_t script_thread_handle(const struct script_recipe *recipe, struct script_memory *memory,
                              uint64_t thread_state);
// Gives 0 at the end of the list, which may be a ring.
uint64_t script_next_thread(const struct script_recipe *recipe, struct script_memory *memory,
                            uint64_t thread_state, uint64_t first);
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
