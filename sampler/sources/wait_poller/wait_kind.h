// Describes a wait by its system call and the kinds of thing waited on, as in "[blocked in read: socket]".
#pragma once

#include "sampler/target/task_state.h"

// Listing an epoll set takes its lock and grows with its size, so the answer is kept for a while.
struct epoll_memo {
	uint64_t descriptor, time;
	unsigned kinds;
};

void describe_wait(const struct task_files *task, const struct system_call *call, struct epoll_memo *memo,
                   char *text, size_t size);
