#pragma once

#include "base/containers/cursor.h"
#include "unwind/runtime.h"

struct go_function {
	uint64_t start, size;
	const char *name; // "" for an address that is in no function of Go's
	struct cursor record;
};

struct go_function go_function_at(struct image *image, uint64_t address);
// It tries each function in turn.
struct go_function go_function_named(struct image *image, const char *name);
// The function that a closure is named after, or one with the name "".
struct go_function go_parent_of_closure(struct image *image, struct go_function closure);
// How far SP is below the return address, unless the function has switched stacks. -1 if that is not known.
int64_t go_frame_size(struct image *image, struct go_function function, uint64_t address);
// On a callback's stack, systemstack_switch stands for the frames of C. Up to Go 1.20 its very start does.
bool go_is_switch_marker(struct image *image, uint64_t return_address);

// stack_switches.c: steps out of a function that may have left the goroutine's stack for the thread's own.
bool go_step_to_goroutine(struct walker *walker);
