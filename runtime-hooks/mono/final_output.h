// What the coverage and AOT profilers share: their start, and an output that is written once, however the
// program ends.
#pragma once

#include <mono/metadata/profiler.h>

#include "base/containers/bytes.h"
#include "base/options/option_items.h"

struct final_profiler {
	const char *noun; // as in "the coverage profiler"
	const char *default_output, *usage;
	const char *option_names; // with spaces between
	// Says whether it knows the item. `output=` and `help` are dealt with already.
	bool (*take_option)(const struct option_item *item);
	// Called at most once, after the last finalizers unless it asks to end sooner, on a thread that may ask
	// Mono about metadata.
	void (*at_end)(void);
};

// Exits after `help`, and when Mono is compiling ahead of time. Gives NULL if it has been started before.
MonoProfilerHandle final_start(const struct final_profiler *profiler, const char *options);
// For an `at_end` that runs managed code.
void final_end_before_shutdown(void);
// Exits if it cannot be opened, so that no run is wasted.
void final_output_check(void);
// Says so if that fails.
bool final_output_write(const bytes_t *bytes);
const char *final_output_name(void);

// Runs the function with the thread attached to Mono, and in the state in which it may touch objects.
void final_call_in_runtime(void (*function)(void));
