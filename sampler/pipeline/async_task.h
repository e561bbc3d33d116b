// What a runtime reader tells of a process's async code at one moment.
#pragma once

#include "base/containers/array.h"

struct thread;

// One call of an async function that has begun and not ended. It keeps its position in the list meanwhile.
struct async_task {
	uint64_t address; // in code that names the function, and the line of its await; 0 if the position is unused
	uint64_t turn;    // differs from one await to the next
	uint32_t caller;  // the position of the task that awaits it, from 1, or 0
	bool is_running;
	struct thread *runner; // NULL if unknown
	const char *awaited;   // what it waits for, unless it is running; valid until the next listing
	// For a task of an interpreter: the script places of its calls, innermost first, and as long valid. They
	// stand in for the address, which only has to be other than 0.
	const uint64_t *places;
	size_t place_count;
};

typedef ARRAY(struct async_task) async_tasks_t;
