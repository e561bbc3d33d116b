// The threads of a snapshot, in the order in which they are shown.
#pragma once

#include <stdio.h>

#include "report/model/profile.h"
#include "sampler/snapshot/snapshot.h"

struct listed_thread {
	uint32_t tid;
	const char *name; // "" if unknown
	enum thread_state state;
	uint32_t pid;
	bool is_stopped, has_run_since, has_crashed;
	bool is_outside;             // of another process
	bool is_idle;                // a task of the runtime's own
	const struct log_wait *wait; // NULL unless it is blocked
	uint32_t stack;
	const char *why_no_stack; // or NULL
	uint32_t deadlock;        // from 1, or 0
	uint32_t place_in_deadlock;
	size_t lock_waiters;                // the threads that want a lock of its
	const struct log_wait *wanted_lock; // one of those locks
	bool has_other_wanted_locks;
	size_t alike;         // the threads with its stack and wait, which follow each other
	uint32_t first_alike; // the lowest tid among those
};

struct listing {
	struct profile *profile;
	uint32_t pid;
	const char *name;
	const char *core_path;            // NULL for a living process
	const struct core_signal *signal; // NULL unless the process died of one
	ARRAY(struct listed_thread) threads;
	size_t outside_count; // the threads of other processes, which are listed because they are waited for
	size_t task_count;    // the last of those are no threads, but tasks such as goroutines
	struct map positions; // by tid, from 1
};

// The caller has set the members before `threads`.
void listing_fill(struct listing *listing, const struct snapshot *snapshot);
void listing_free(struct listing *listing);
// "" if unknown.
const char *listing_process_name(const struct profile *profile, uint32_t pid);
// NULL unless the party is one of the listed threads.
const struct listed_thread *listing_find(const struct listing *listing, const struct wait_party *party);

typedef ARRAY(const struct profile_frame *) frames_t;
enum stack_end { STACK_WHOLE, STACK_TRUNCATED, STACK_INCOMPLETE };

// Innermost first, with the inlined ones.
enum stack_end listing_frames(const struct listing *listing, const struct listed_thread *thread,
                              frames_t *frames);

// signals.c
// As in "SIGSEGV".
const char *signal_name(struct profile *profile, int number);
// As in "nothing is mapped at 0x8", or "" if nothing is known.
const char *signal_cause(const struct listing *listing);
bool signal_has_address(const struct core_signal *signal);
bool signal_was_sent(const struct core_signal *signal);

void print_listing(const struct listing *listing, FILE *out);
void print_listing_as_json(const struct listing *listing, FILE *out);
