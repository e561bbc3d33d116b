// Finds out what a blocked thread waits on, and for whom, from its system call, its stack and /proc.
#pragma once

#include "sampler/pipeline/wait_cause.h"

struct collector;
struct causes;

struct causes *causes_create(struct collector *collector);
void causes_free(struct causes *causes);

// `cause` is zeroed, or has been through causes_end.
void causes_begin(struct causes *causes, const struct blocked_thread *blocked, struct wait_cause *cause);
// For a thread that is still in the same wait. Returns true if the wait has passed from one holder to the next.
// `earlier` is then the holder until now.
bool causes_follow(struct causes *causes, struct thread *thread, struct wait_cause *cause,
                   struct wait_party *earlier);
// What an agent has noted goes with its process, so this comes before any process ends.
void causes_take_waker(struct causes *causes, struct thread *thread, struct wait_cause *cause);
// Adds whoever ended the wait, unless it was `cut_short` by the end of the thread or the recording.
void causes_end(struct causes *causes, struct thread *thread, struct wait_cause *cause, bool is_cut_short);
// Its id in the log.
uint32_t causes_log(const struct causes *causes, const struct wait_cause *cause);
// What was read of a lock before now is out of date.
void causes_begin_round(struct causes *causes);
