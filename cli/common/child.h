// Starts a command in two steps, so that events can be opened on its process before it runs.
#pragma once

#include <signal.h>

#include "base/common.h"

enum { EXIT_OWN_FAILURE = 125, EXIT_CANNOT_RUN = 126, EXIT_NOT_FOUND = 127 };

struct child {
	char **command;
	// Runs in the new process, just before exec. It must set the signal mask and undo any handlers.
	void (*prepare)(const void *context);
	const void *context;
	int pid, gate;
};

// Those by which a user ends a program. Any that are pending at child_fork go to the child too.
sigset_t ending_signals(void);

// These two return 0 or one of the statuses above, having told the user why.
int child_fork(struct child *child);
int child_release(struct child *child);
// Ends one that was not released.
void child_cancel(struct child *child);

// As one would type it. The caller frees it.
char *quote_command(char *const *words);
// For a process that keeps a descriptor for each thread of another. Children do not inherit it.
void raise_descriptor_limit(void);
