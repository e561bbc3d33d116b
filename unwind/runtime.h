// What the unwinder has to know about one language runtime. Each has a folder in runtimes/, and a line in the
// table in runtimes/runtimes.c.
#pragma once

#include "unwind/walk.h"

// A walk in progress.
struct walker {
	struct walk *walk;
	const struct space *space;
	struct cached_rule *cache;
	const struct stack_memory *memory;
	bool restores_all;
	struct registers registers; // of the walk's last frame
	bool is_return_address;
	bool is_guessing;
	bool sp_is_lower_bound;
	size_t count_before_guess; // of the frames that do not rest on a guess about code without CFI, or 0
};

// 0 if the copy of the stack lacks it.
static inline uint64_t walker_word(const struct walker *walker, uint64_t address)
{
	uint64_t word;
	return stack_read(walker->memory, address, &word) ? word : 0;
}

// Steps out of the last frame by its frame record. Returns false if the walk has ended.
bool walker_step_by_fp(struct walker *walker);

// A runtime sets only the members that it needs.
struct runtime_unwinder {
	// Whether the code at an address of an ELF file is the runtime's.
	bool (*owns)(struct image *image, uint64_t address);
	// The style that the runtime's hook sets on its generated code.
	enum frame_style style;
	// For a name in a perf map or jitdump: NULL unless the runtime spells names that way. Otherwise sets
	// `style` and `is_stub`, and allocates the name that all tiers of the function share.
	char *(*parse_name)(const char *spelt, struct generated_code *code);
	// Corrects a line entry in a jitdump. `storage` starts as NULL, and is freed after the code's last entry.
	void (*correct_line)(const char *name, uint64_t *offset, const char **file, char **storage);
	// Where the code starts that the runtime may copy out of an ELF file to a mapping of its own, or 0.
	uint64_t (*copied_code)(struct image *image);
	// Whether a return address in an ELF file is that of a fiber's first call, although the CFI goes on.
	bool (*starts_fiber)(struct code *code, uint64_t offset);

	// The rest applies to code that the runtime `owns`, and to code with its `style` or FRAMES_OF_RUNTIME.
	struct code_name (*name)(struct image *image, uint64_t address);
	struct rule (*rule)(struct code *code, uint64_t offset, bool is_return_address);
	// The arguments are those of shape_from_prologue.
	struct frame_shape (*shape)(const uint8_t *code, size_t size, size_t offset, bool is_return_address,
	                            unsigned pushed);
	// Steps out of the last frame, and may rename or drop it. Returns false if the walk has ended. It is called
	// where `rule` gives RULE_RUNTIME, or for every frame if there is no `rule`.
	bool (*step)(struct walker *walker);
	bool describes_all_frames; // `rule` wins over .debug_frame; otherwise it is only for code without CFI
	bool ignores_dwarf;        // the .debug_ sections are wrong
	bool has_managed_symbols;  // each symbol is a method, whose frames stay in the stacks of events
};

extern const struct runtime_unwinder *const runtime_unwinders[];

// Never NULL: for code of no runtime, no member is set.
const struct runtime_unwinder *runtime_of_address(struct image *image, uint64_t address);
const struct runtime_unwinder *runtime_of_generated(const struct generated_code *code);
uint64_t runtime_copied_code(struct image *image);
bool runtime_starts_fiber(struct code *code, uint64_t offset);

// Sets the code's `runtime`, `style`, `is_stub` and `name`. The caller frees the result, which is that name.
char *runtime_parse_name(const char *spelt, struct generated_code *code);
