// What /proc says about a thread that is not running, read without disturbing it.
#pragma once

#include "base/common.h"

// Descriptors are kept open while there are some to spare, since opening costs more than reading.
struct task_files {
	int pid, tid;
	int schedstat, syscall; // -1 if not open
};

struct schedule {
	uint64_t running, runnable; // each is brought up to date only when it ends, or at a tick
	uint64_t slices;
};

enum { NO_SYSTEM_CALL = -1, UNKNOWN_SYSTEM_CALL = -2 };

struct system_call {
	long number;
	uint64_t arguments[6];
	uint64_t sp, pc; // 0 if the number is unknown
	bool is_i386;    // the wait poller finds that out
};

// Without it, running time is good only to 10 ms, and runnable time is 0.
bool task_has_schedstat(void);
bool task_read_schedule(struct task_files *files, int *descriptors_left, struct schedule *schedule);
// False if the thread is running, is waiting for a CPU, or is gone.
bool task_read_blocked(struct task_files *files, int *descriptors_left, struct system_call *call);
// How often it has left a CPU, and whether it wants one. `kept` is for the file, as those of `files` are.
bool task_read_switches(const struct task_files *files, int *kept, int *descriptors_left, uint64_t *switches,
                        bool *is_ready);
bool task_is_exiting(const struct task_files *files);
void task_close_file(int *kept, int *descriptors_left);
void task_close(struct task_files *files, int *descriptors_left);
