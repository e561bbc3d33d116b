// What is known of one wait while it lasts. sampler/causes fills it in, with the help of sampler/runtimes.
#pragma once

#include "sampler/target/task_state.h"
#include "unwind/walk.h"
#include "writer/wait.h"

enum { LONGEST_OBJECT_NAME = 240, MOST_WATCHES = 16, MOST_OPENERS = 8 };

struct thread;

struct blocked_thread {
	struct thread *thread;
	const struct system_call *call;
	const struct walk *walk; // it may have no frames
};

// As the kernel has reported it.
struct wakeup {
	uint64_t time;
	struct wait_party waker;
	bool is_in_soft_interrupt; // as for a packet, which the waker may or may not have sent
};

// A slot of sampler/protocol/wakers.h that a wait is interested in.
struct wake_watch {
	uint64_t key;
	int pid;
	uint32_t process_id, count;
};

// The descriptors of one file, pipe or socket.
struct openers {
	struct opener {
		int pid, descriptor;
		bool reads, writes;
	} items[MOST_OPENERS];
	size_t count;
	bool is_partial; // there may be more
};

struct wait_cause {
	struct log_wait wait; // its `name` is unused
	char name[LONGEST_OBJECT_NAME];
	bool needs_other;    // it cannot end until `wait.other` acts, so a cycle of such waits is a deadlock
	bool cannot_give_up; // if its thread runs before that, it only tries again

	// For a lock that knows its holder, which is asked at each poll. The relation is RELATION_NONE if the lock
	// is free, or the holder cannot be told.
	struct wait_party (*find_holder)(struct thread *waiter, const struct wait_cause *cause);
	uint64_t address, detail; // for `find_holder`; at first, the address is the futex word's
	// For a wait that can become another while its thread sleeps on. It is asked at each poll, and if it says
	// so, the thread is described anew.
	bool (*has_changed)(struct thread *waiter, const struct wait_cause *cause);

	// The rest is for sampler/causes alone.
	struct system_call call;
	uint64_t began;
	struct wake_watch watches[MOST_WATCHES];
	size_t watch_count;
	struct wait_party waker; // the latest, which counts only if the wait then ends
	uint64_t waker_seen;
	struct openers openers;   // of a locked file
	ARRAY(int) children;      // whose end would end the wait
	uint32_t last_process_id; // of the collector, when those were listed
	bool is_for_any_child;
	bool is_incomplete; // each poll describes it again
	bool is_released;   // at the last poll, so the thread may only have been waiting for a CPU
};
