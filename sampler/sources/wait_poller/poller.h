// Accounts for the time that threads spend off the CPU, without ever waking one.
#pragma once

#include "base/containers/bytes.h"
#include "writer/vocabulary.h"

struct collector;
struct thread;

struct appointment {
	uint64_t due, slack;
	struct thread *thread;
};

struct watcher {
	struct collector *collector;
	uint64_t period;
	ARRAY(struct appointment) appointments; // one for each thread
	uint64_t random;
	uint64_t stretch;              // in percent: how much the budget lengthens every interval
	uint64_t window_start, effort; // spent since then
	uint64_t thread_time_of_ended;
	int descriptors_left; // that may be kept open
	bytes_t stacks[2];
};

void watcher_init(struct watcher *watcher, struct collector *collector);
void watcher_free(struct watcher *watcher);

void watcher_add(struct watcher *watcher, struct thread *thread);
// The thread had used this much CPU time when it began.
void watcher_note_begin(struct thread *thread, uint64_t time, uint64_t cpu_time);
void watcher_note_sample(struct watcher *watcher, struct thread *thread, const struct log_sample *sample);
// `cpu_time` is 0 if unknown.
void watcher_remove(struct watcher *watcher, struct thread *thread, uint64_t time, uint64_t cpu_time);

// Looks at the threads that are due, and returns when the next one is.
uint64_t watcher_step(struct watcher *watcher, uint64_t now);
void watcher_look_at_all(struct watcher *watcher);
// Tells the log of the waits that go on. With `forget`, it ends them instead, and drops every id that it holds.
void watcher_flush(struct watcher *watcher, uint64_t now, bool forget);
