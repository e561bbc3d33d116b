// The account of one thread's time off the CPU.
#pragma once

#include "sampler/sources/wait_poller/poller.h"
#include "sampler/sources/wait_poller/wait_kind.h"

struct watch {
	size_t appointment;
	struct task_files files;
	struct epoll_memo epoll;

	bool has_base;
	uint64_t base_time;
	struct schedule base, last; // at base_time, and at the last look
	uint64_t last_look, changed;
	uint64_t blocked_logged, runnable_logged, running_logged;
	uint64_t blind_time; // in which a wait could have passed unseen, since the last one that was seen

	uint32_t last_stack, last_region, region_of_wait;
	uint64_t first_sample; // since the last look, or 0

	bool is_waiting, is_announced, is_retrying;
	struct log_sample wait;
	int64_t wait_length; // until the last look; it can start out negative, to make up for the wait before
};

// Returns false if the thread is gone.
bool watch_look(struct watcher *watcher, struct thread *thread);
// Logs the open wait, which lasted this much longer than until the last look.
void watch_close_wait(struct thread *thread, int64_t more);
// `cpu_time` is 0 if unknown.
void watch_end(struct thread *thread, uint64_t time, uint64_t cpu_time);
