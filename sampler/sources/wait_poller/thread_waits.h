// The account of one thread's time off the CPU.
#pragma once

#include "sampler/causes/causes.h"
#include "sampler/pipeline/state.h"

#define LONGEST_INTERVAL (250 * MILLISECOND)

struct next_poll {
	uint64_t due, slack;
	struct thread_waits *waits;
	// Copies, since going through each thread's own record would miss the cache.
	const struct process *process;
	uint64_t running;       // at the last poll
	uint64_t wait_interval; // from that poll to the next, or 0 if it found no wait
};

struct poller {
	struct source source;
	uint64_t period;
	ARRAY(struct next_poll) next_polls; // one for each thread
	uint64_t random;
	uint64_t stretch;              // in percent: how much the budget lengthens every interval
	uint64_t window_start, effort; // spent since then
	uint64_t thread_time_of_ended;
	int descriptors_left;    // that may be kept open
	struct map idle_threads; // by process; see idle_threads.c
	bytes_t stacks[2];
	struct causes *causes;
};

struct thread_waits {
	struct poller *poller;
	struct thread *thread;
	size_t index; // among the next polls
	struct task_files files;
	const char *obstacle; // why its stack cannot be read, once that has happened

	bool has_base;
	uint64_t base_time;
	struct schedule base, last; // at base_time, and at the last poll
	uint64_t last_poll, changed;
	uint64_t blocked_logged, runnable_logged, running_logged;
	uint64_t unobserved_time; // in which a wait could have passed unseen, since the last one that was seen

	uint32_t last_stack, last_region, region_of_wait;
	uint64_t unknown_code; // in which the wait's stack ends; once that is reported, the wait is read anew
	uint64_t first_sample; // since the last poll, or 0

	bool is_waiting, is_announced, is_retrying;
	bool is_idle;           // it has been in its wait for so long that it is polled least often
	bool is_stuck_for_good; // in a cycle of waits that none of its threads can give up
	struct log_sample wait; // its `wait` is as it was last logged
	struct wait_cause cause;
	int64_t since_sure;  // the part of `wait_length` after the last poll that found the wait's cause in place
	int64_t wait_length; // until the last poll; it can start out negative, to make up for the wait before
};

// Returns false if the thread is gone.
bool waits_poll(struct poller *poller, struct thread_waits *waits);
// For a thread that is known not to have run since its last poll. Fails if its wait has changed all the same.
bool waits_go_on(struct thread_waits *waits, uint64_t now);
// For a thread that has run since its last poll, but is known not to have until then.
void waits_extend(struct thread_waits *waits, uint64_t until);
// Tells the log of the open wait, if that has news.
void waits_announce(struct thread_waits *waits);
// Logs the open wait as far as it has come. The next poll finds the thread anew.
void waits_cut_short(struct thread_waits *waits);
// `cpu_time` is 0 if unknown.
void waits_end(const struct poller *poller, struct thread_waits *waits, uint64_t time, uint64_t cpu_time);

// idle_threads.c. Polls all of a process's idle threads at once. Any that has changed is due afterwards.
void idle_threads_poll(struct poller *poller, struct process *process, uint64_t now);
// Makes a thread due that has woken between two distant polls. Returns when it should be called again.
uint64_t idle_threads_watch(struct poller *poller, struct process *process, uint64_t now);
// Until when that has shown a waiting thread not to have run, or 0.
uint64_t idle_threads_quiet_until(const struct poller *poller, const struct thread_waits *waits);
void idle_threads_forget(struct poller *poller, const struct process *process);

// deadlocks.c
enum { LONGEST_CYCLE = 256 };

// Each waits for the next, and the last for the first.
struct cycle {
	struct thread_waits *waits[LONGEST_CYCLE];
	size_t length;
};

// The one that leads back to this thread, by the waits as they were last seen, unless it is marked already.
bool cycle_find(struct thread_waits *waits, struct cycle *cycle);
bool cycle_has_same_holders(const struct cycle *cycle);
// Marks the threads of that cycle, if it holds now.
void deadlock_search(struct thread_waits *waits);
// Whether it has not been woken since the last poll.
bool waits_is_still_blocked(struct thread_waits *waits);

// second_look.c. Marks the threads of each cycle that lasts. If there is one, that takes half a second.
void deadlocks_watch(struct poller *poller);
