// Completes the stacks that are larger than the kernel's copy, where it can be proved that this is right.
//
// The outer frames can be read from the process later, but by then they may be another caller's. So a
// watchpoint is set on one return address near the end of the copy, and the rest is read once. As long as the
// watchpoint has not fired, any sample that returns through that place is still in the same call, and has those
// same callers. The same goes for callers on another stack, as a goroutine's are during a call to C.
#pragma once

#include "base/containers/bytes.h"
#include "unwind/walk.h"

struct observation;
struct thread;

// The most that perf_event copies, less what it needs for the rest of the record.
enum { LARGEST_KERNEL_COPY = 65528 };

// A zeroed one has no watchpoint.
struct deep_stack {
	int watchpoint;
	uint64_t boundary; // the address after the watched one; 0 without a watchpoint
	uint64_t outer_at; // the same, or where the callers are on another stack
	bytes_t outer;     // the stack from there
	uint64_t read_at, last_used;
	uint64_t next_try, pause;
	uint64_t gaps_mapped_at;
};

// Walks a sample of the ring engine.
struct walk deep_stack_walk(struct thread *thread, const struct observation *seen);
// The kernel's copy stops at a page that was never touched, as in a large buffer. Reading it puts the shared
// page of zeros there, so later copies go on. What is read is too late for this sample.
void deep_stack_map_gaps(struct thread *thread, const struct observation *seen);
// Gives up the watchpoint if no sample has used it lately.
void deep_stack_review(struct deep_stack *deep, uint64_t now);
void deep_stack_free(struct deep_stack *deep);
