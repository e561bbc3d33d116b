// What Mono's module keeps in the program's own memory for a wall-clock profile. The collector reads it from
// there at its polls, so the program sends nothing.
#pragma once

#include <stdatomic.h>

#include "base/common.h"

enum {
	MONO_MOST_THREADS = 4096,
	MONO_TASK_INDEX_BITS = 16,
	MONO_MOST_TASKS = 1 << MONO_TASK_INDEX_BITS,
	MONO_TASK_ID_BITS = 30,
	MONO_STEP_BITS = 15,
	MONO_PLACE_BITS = 18,
};

// Mono's own layouts, the same from 6.8 to 6.12. An object's second word is its lock word.
enum { LOCK_WORD_HAS_HASH = 1, LOCK_WORD_INFLATED = 2, LOCK_WORD_FLAG_BITS = 2, LOCK_WORD_FLAGS = 3 };
// An inflated lock word leads to a record that never moves. That begins with the small id of its holder.
typedef uint16_t monitor_owner_t;

// By Mono's small id.
struct mono_thread {
	uint64_t tid;                     // 0 if there is no such thread
	uint64_t info, handle;            // its MonoThreadInfo and MonoThreadHandle
	uint64_t monitor;                 // the record of the one that it waits to enter, or 0
	uint64_t class_space, class_name; // of that monitor's object: the addresses of the texts
};

// Where a task stands. It is one word, so that a thread that is late cannot write into the slot's next task.
union task_turn {
	uint64_t word; // 0 for a free slot
	struct {
		uint64_t id : MONO_TASK_ID_BITS;  // its index, and above that a count of the slot's uses, from 1
		uint64_t step : MONO_STEP_BITS;   // counts its changes
		uint64_t place : MONO_PLACE_BITS; // from `places`
		uint64_t is_running : 1;
	};
};

// One call of an async method, from its first await that has to wait until it returns.
struct mono_task {
	_Atomic uint64_t turn;
	_Atomic uint64_t link;    // see task_link
	_Atomic uint64_t awaited; // the address of the name of the class that it awaits
	_Atomic uint32_t runner;  // the small id of the thread, while it runs
	_Atomic uint32_t next_free;
};

struct mono_summary {
	_Atomic uint32_t thread_count, task_count; // the rest has never been used
	_Atomic uint64_t stopper;                  // the tid of the thread that last stopped the world
	_Atomic uint64_t pause_end;                // on CLOCK_MONOTONIC, or UINT64_MAX during the pause
	uint64_t places;                           // the address of made-up code, with a byte for each await
	// A thread that blocks on a task sets the task's continuation to an object of this class.
	_Atomic uint64_t blocker_class, continuation_offset;
};

struct mono_state {
	struct mono_summary summary;
	struct mono_thread threads[MONO_MOST_THREADS];
	struct mono_task tasks[MONO_MOST_TASKS];
};

static inline uint32_t task_index(uint64_t id)
{
	return (uint32_t)(id % MONO_MOST_TASKS);
}

// Says who awaits the task with this id. It is void once either has moved on. task_index gives the caller's.
static inline uint64_t task_link(uint32_t id, union task_turn caller)
{
	return (uint64_t)(id >> MONO_TASK_INDEX_BITS) << (MONO_TASK_ID_BITS + MONO_STEP_BITS) |
	       (uint64_t)caller.step << MONO_TASK_ID_BITS | caller.id;
}

// The id of a task is the hash code of its Task object. Gives 0 if the word holds no hash code.
static inline uint32_t hash_in_lock_word(uint64_t word)
{
	return (word & LOCK_WORD_FLAGS) == LOCK_WORD_HAS_HASH ? (uint32_t)(word >> LOCK_WORD_FLAG_BITS) : 0;
}
