// What a runtime reader tells of a process's async code at one moment.
#pragma once

#include "base/containers/array.h"

struct thread;

// One call of an async function that has begun and not ended, or a task with a stack of its own, such as a
// goroutine. It keeps its position in the list meanwhile. What it points to is valid until the next listing.
struct async_task {
	uint64_t address; // in code that names the function, and the line of its await; 0 if the position is unused
	uint64_t turn;    // differs from one await to the next
	uint32_t caller;  // the position of the task that awaits it, from 1, or 0
	bool is_running;
	struct thread *runner; // NULL if unknown
	const char *awaited;   // what it waits for, unless it is running; or NULL

	// The rest may be left zero.
	const uint64_t *outer_frames; // the addresses of the calls around `address`, innermost first
	uint32_t outer_frame_count;
	bool is_cut, is_incomplete; // those frames end at a limit, or short of the task's root for another reason
	const char *reason;         // the runtime's word for the wait, in place of "await"
	const char *kind;           // a constant that names its made-up thread, in place of "async task"
	uint64_t id;                // by which the program knows it
	bool has_script_places;     // which stand in for all those addresses
};

typedef ARRAY(struct async_task) async_tasks_t;
