// One poll of each thread, for a snapshot. The collector is not in wall-clock mode, so nothing else polls them.
#pragma once

#include "sampler/pipeline/state.h"

// Says whether the thread is blocked. If so, `thread->wait` is its wait from now on.
bool single_poll(struct thread *thread);
// For a thread that waits for a process which the collector has since taken in: finds the thread in that.
void single_poll_find_other_thread(struct thread *thread);
// Marks the deadlocks among the threads that were found blocked: in a core at once, and in living processes
// those that last for half a second.
void single_polls_compare(struct process *process);
void single_polls_watch(struct collector *collector);
// For a thread that was found blocked.
bool single_poll_is_outdated(const struct thread *thread);
// For the same: gives its stack's id, and frees what the poll has kept.
uint32_t single_poll_end(struct thread *thread, struct wait_cause *cause);
