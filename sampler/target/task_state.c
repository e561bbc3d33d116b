#include "sampler/target/task_state.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/system/files.h"
#include "base/system/proc.h"
#include "sampler/target/target.h"

// Returns 0 or an errno.
static int read_file(const struct task_files *files, const char *name, int *kept, int *descriptors_left,
                     char *text, size_t size)
{
	int descriptor = *kept;
	if (descriptor < 0) {
		snprintf(text, size, "/proc/%d/task/%d/%s", files->pid, files->tid, name);
		descriptor = open(text, O_RDONLY | O_CLOEXEC);
		if (descriptor < 0)
			return errno;
	}
	ssize_t length = pread(descriptor, text, size - 1, 0);
	int failure = length < 0 ? errno : 0;
	text[length < 0 ? 0 : length] = 0;
	if (*kept < 0 && *descriptors_left > 0) {
		*kept = descriptor;
		--*descriptors_left;
	} else if (*kept < 0) {
		close(descriptor);
	}
	return failure;
}

// The kernel may be built without those accounts, or have them turned off, and then shows zeros.
bool task_has_schedstat(void)
{
	static enum { UNTRIED, PRESENT, ABSENT } answer;
	char text[96];
	if (answer == UNTRIED)
		answer = read_small_file(text, sizeof text, "/proc/thread-self/schedstat") && strcmp(text, "0 0 0") != 0
		             ? PRESENT
		             : ABSENT;
	return answer == PRESENT;
}

// Time waiting for a CPU is unknown then. A switch is counted only as the thread leaves the CPU.
static bool estimate_schedule(const struct task_files *files, struct schedule *schedule)
{
	struct task_status status;
	if (!read_task_status(files->pid, files->tid, &status))
		return false;
	*schedule = (struct schedule){status.user_time + status.system_time, 0,
	                              count_context_switches(files->pid, files->tid) + (status.state == 'R')};
	return true;
}

bool task_read_schedule(struct task_files *files, int *descriptors_left, struct schedule *schedule)
{
	char text[96], *at = text;
	if (target_is_core(files->tid)) {
		*schedule = (struct schedule){0};
		return true;
	}
	if (!task_has_schedstat())
		return estimate_schedule(files, schedule);
	if (read_file(files, "schedstat", &files->schedstat, descriptors_left, text, sizeof text))
		return false;
	schedule->running = strtoull(at, &at, 10);
	schedule->runnable = strtoull(at, &at, 10);
	schedule->slices = strtoull(at, &at, 10);
	return true;
}

bool task_read_switches(const struct task_files *files, int *kept, int *descriptors_left, uint64_t *switches,
                        bool *is_ready)
{
	char status[8192];
	if (read_file(files, "status", kept, descriptors_left, status, sizeof status))
		return false;
	*switches = context_switches_in(status);
	*is_ready = strstr(status, "\nState:\tR");
	return true;
}

// Its state letter, or 'X' if it is on its way out.
static char state_of(const struct task_files *files)
{
	struct task_status status;
	return read_task_status(files->pid, files->tid, &status) && !status.is_exiting ? status.state : 'X';
}

bool task_is_exiting(const struct task_files *files)
{
	return !target_is_core(files->tid) && state_of(files) == 'X';
}

bool task_read_blocked(struct task_files *files, int *descriptors_left, struct system_call *call)
{
	// This file is read only when a thread has run, so the other has first call on descriptors.
	enum { RESERVED_FOR_SCHEDSTAT = 512 };
	char text[256], *at = text;
	int none = 0;
	if (target_read_saved_thread(files->tid, call, &(struct registers){0}))
		return call->sp != 0;
	int failure =
	    read_file(files, "syscall", &files->syscall,
	              *descriptors_left > RESERVED_FOR_SCHEDSTAT ? descriptors_left : &none, text, sizeof text);
	*call = (struct system_call){.number = UNKNOWN_SYSTEM_CALL};
	if (failure)
		return failure != ESRCH && !strchr("RX", state_of(files));
	if (text[0] == 'r')
		return false;
	call->number = strtol(at, &at, 10);
	for (size_t i = 0; call->number >= 0 && i < COUNT_OF(call->arguments); i++)
		call->arguments[i] = strtoull(at, &at, 16);
	if (call->number < 0)
		call->number = NO_SYSTEM_CALL;
	call->sp = strtoull(at, &at, 16);
	call->pc = strtoull(at, &at, 16);
	return call->sp != 0;
}

void task_close_file(int *kept, int *descriptors_left)
{
	if (*kept >= 0) {
		close(*kept);
		++*descriptors_left;
	}
	*kept = -1;
}

void task_close(struct task_files *files, int *descriptors_left)
{
	task_close_file(&files->schedstat, descriptors_left);
	task_close_file(&files->syscall, descriptors_left);
}
