// Tells a wait by its system call and the kinds of object that it waits on.
#pragma once

#include "sampler/target/task_state.h"
#include "writer/wait.h"

// Listing an epoll set takes its lock and grows with its size, so the answer is kept for a while.
struct epoll_memo {
	uint64_t descriptor, time;
	unsigned kinds;
};

struct log_wait classify_wait(const struct task_files *task, const struct system_call *call,
                              struct epoll_memo *memo);
