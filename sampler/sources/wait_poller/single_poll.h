// One poll of each thread, for a snapshot. The collector is not in wall-clock mode, so nothing else polls them.
#pragma once

#include "sampler/pipeline/state.h"

// Says whether the thread is blocked. If so, `thread->wait` is its wait from now on.
bool single_poll(struct thread *thread);
// Marks the deadlocks among the threads that were found blocked.
void single_polls_compare(struct process *process);
// For a thread that was found blocked.
bool single_poll_is_outdated(const struct thread *thread);
// For the same: gives its stack's id, and frees what the poll has kept.
uint32_t single_poll_end(struct thread *thread, struct wait_cause *cause);
