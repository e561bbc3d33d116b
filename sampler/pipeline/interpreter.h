// An interpreter whose frames sonde splices into native stacks. A runtime reader offers one.
#pragma once

#include "sampler/protocol/script_capture.h"
#include "unwind/walk.h"

struct collector;
struct observation;
struct process;
struct thread;

// As an agent has copied them. They are untrusted, and may change as they are read.
struct script_sample {
	const uint8_t *frames; // struct captured_frame, innermost first
	size_t count;
	enum capture_end end;
};

struct script_frame {
	uint64_t place;       // from script_place, or 0 for a frame that is not shown
	uint64_t instruction; // an address that the evaluator holds while the frame is at this place, or 0
	uint64_t anchor;      // for an entry, an address within that native frame, or 0
	bool is_entry;        // it is the outermost of those that one native frame runs
};

typedef ARRAY(struct script_frame) script_frames_t;

// `state` is the runtime reader's.
struct interpreter {
	// Called for each module of a process. If that is the interpreter in a known version, it sets the state and
	// fills in the recipe. It has to dismiss other modules quickly.
	bool (*detect)(void **state, struct process *process, const struct code_range *module,
	               struct script_recipe *recipe);
	// Adds the frames, innermost first. Fails if they make no sense. `registers` are the thread's at the moment
	// of the capture, or NULL.
	bool (*name_frames)(void *state, struct thread *thread, const struct captured_frame *captured, size_t count,
	                    const struct registers *registers, script_frames_t *frames);
	// Whether a native frame runs script frames, which then take its place. `size` is that of its frame, or 0.
	bool (*is_evaluator)(void *state, struct process *process, const struct frame *frame, uint64_t size);
	const char *evaluator; // the symbol of that function, if the code of a JIT runs on or just above its frame
	struct fallback *jit_fallback; // see struct walk; may be NULL
	// May be NULL. Before a splice, it removes the native frames that are not to be shown with these.
	void (*trim_walk)(void *state, const struct process *process, const script_frames_t *frames,
	                  struct walk *walk);
	// May be NULL. Whether the innermost evaluator of a sample was at that instruction, in place of a search.
	bool (*is_at_instruction)(void *state, const struct process *process, const struct observation *seen,
	                          uint64_t instruction);
	// May be NULL. Gives the innermost frame of a late reading its line, where only samples can show that.
	void (*find_line)(void *state, struct thread *thread, const struct captured_frame *captured,
	                  const struct observation *seen, struct script_frame *frame);
};

// The id of PREFIX::NAME:FILE, which processes share. An anonymous function has its line after that, and any
// other 0 for it. A built-in function's file is "", and the prefix may be NULL. A name or file that is NULL
// gives 0, which is shown as unknown.
uint32_t script_function(struct collector *collector, const char *prefix, const char *name, const char *file,
                         uint32_t line);

enum native_kind { NATIVE_OTHER = 1, NATIVE_EVALUATOR, NATIVE_UNNAMED };

// By its symbol, which is remembered. `evaluators` are the starts of those symbols, and end with NULL.
enum native_kind script_kind_of_frame(struct process *process, const struct frame *frame,
                                      const char *const *evaluators);

// Whether to read a function again, since another may have taken its address: the more often, the younger it
// is.
static inline bool script_is_due_for_check(uint64_t now, uint64_t checked_at, uint64_t first_seen)
{
	enum { CHECKS_IN_LIFETIME = 32 };
	return now > checked_at + max_u64((checked_at - first_seen) / CHECKS_IN_LIFETIME, MILLISECOND);
}

#define SCRIPT_PLACE_TAG (UINT64_C(1) << 62)
enum { SCRIPT_LINE_BITS = 24 };

static inline uint64_t script_place(uint32_t function, uint32_t line)
{
	return SCRIPT_PLACE_TAG | (uint64_t)function << SCRIPT_LINE_BITS | (line >> SCRIPT_LINE_BITS ? 0 : line);
}
