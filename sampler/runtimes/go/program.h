// Finds Go's runtime in a process, and what is needed to read its goroutines.
#pragma once

#include "sampler/pipeline/state.h"
#include "sampler/runtimes/go/layouts.h"

enum { MOST_GO_REASONS = 128 };

struct go_program {
	const struct go_layout *layout;
	uint64_t goroutines; // the address of runtime.allgs, a slice
	uint64_t reasons;    // of runtime.waitReasonStrings, an array; 0 if unknown
	char reason_texts[MOST_GO_REASONS][sizeof((struct log_wait *)0)->call];
};

enum go_search {
	GO_NOT_YET, // there is no Go, or its runtime has not started
	GO_FOUND,
	GO_UNREADABLE, // the log has a note on why
};

enum go_search go_program_find(struct go_program *program, struct process *process);
// As in "chan receive", by the number in a goroutine.
const char *go_reason(struct go_program *program, int pid, uint8_t number);
