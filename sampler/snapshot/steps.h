// What the snapshots of a process and of a core have in common.
#pragma once

#include "sampler/pipeline/state.h"
#include "sampler/snapshot/snapshot.h"

struct collector *snapshot_begin(const struct snapshot *snapshot, const char *command);
// Once its code is known.
void snapshot_prepare(struct process *process);
// `wait` is NULL unless the thread is blocked.
void snapshot_log(struct thread *thread, enum thread_state state, uint32_t stack,
                  const struct wait_cause *wait);
// Notes each file that a walk has needed and lacked. `explain` gives the cause and the remedy.
void snapshot_note_missing_files(struct process *process,
                                 const char *(*explain)(void *context, uint64_t address), void *context);
void snapshot_end(struct snapshot *snapshot, struct collector *collector);
