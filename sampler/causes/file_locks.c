// flock and fcntl. A descriptor's fdinfo lists the locks that were taken through it.
#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>

#include "base/system/files.h"
#include "sampler/causes/state.h"

struct file_lock {
	bool is_flock, is_exclusive;
	uint64_t first, last;
};

static bool read_wanted_lock(const struct thread *thread, const struct system_call *call, bool is_flock,
                             struct file_lock *lock)
{
	struct flock range;
	*lock = (struct file_lock){is_flock, call->arguments[1] & LOCK_EX, 0, UINT64_MAX};
	if (is_flock)
		return true;
	if (call->is_i386 || !thread_read_memory(thread, call->arguments[2], &range, sizeof range) ||
	    range.l_whence != SEEK_SET)
		return false;
	uint64_t start = (uint64_t)range.l_start, length = (uint64_t)range.l_len;
	*lock = (struct file_lock){false, range.l_type == F_WRLCK, range.l_len < 0 ? start + length : start,
	                           range.l_len < 0 ? start - 1
	                           : length        ? start + length - 1
	                                           : UINT64_MAX};
	return true;
}

// Gives the pid that the kernel has for a lock in the way, which is -1 for an open file description's, or 0.
static int find_conflict(const struct opener *opener, const struct file_lock *wanted)
{
	char listing[4096], kind[16], mode[16], pid[16], first[24], last[24];
	read_small_file(listing, sizeof listing, "/proc/%d/fdinfo/%d", opener->pid, opener->descriptor);
	for (const char *line = listing; (line = strstr(line, "lock:")); line++)
		if (sscanf(line, "lock: %*s %15s %*s %15s %15s %*s %23s %23s", kind, mode, pid, first, last) == 5 &&
		    strcmp(kind, "LEASE") != 0 && (strcmp(kind, "FLOCK") == 0) == wanted->is_flock &&
		    (wanted->is_exclusive || strcmp(mode, "WRITE") == 0) && strtoull(first, NULL, 10) <= wanted->last &&
		    (strcmp(last, "EOF") == 0 || strtoull(last, NULL, 10) >= wanted->first))
			return *pid == '0' ? -1 : (int)strtol(pid, NULL, 10);
	return 0;
}

// Several processes can share one lock, by a descriptor that they inherited. Then its taker stands for them.
static int find_holder(const struct openers *openers, const struct file_lock *wanted, int waiter)
{
	int holder = 0;
	for (const struct opener *opener = openers->items; opener < openers->items + openers->count; opener++) {
		int taker = find_conflict(opener, wanted);
		// A process's own record locks are never in its way.
		if (!taker || (taker == waiter && !wanted->is_flock))
			continue;
		if (taker == opener->pid)
			return taker;
		holder = holder && holder < opener->pid ? holder : opener->pid;
	}
	return holder;
}

static void describe_lock(struct causes *causes, struct thread *thread, struct wait_cause *cause, bool is_flock)
{
	struct file_lock wanted;
	struct openers openers;
	struct opener own = {thread->process->pid, (int)cause->call.arguments[0]};
	if (!cause->wait.object)
		read_descriptor_link(thread->task, own.descriptor, cause->name, sizeof cause->name);
	cause->wait.object = OBJECT_FILE_LOCK;
	if (!*cause->name || !read_wanted_lock(thread, &cause->call, is_flock, &wanted))
		return;
	// The holder can change, so each poll looks again: first where it was.
	cause->is_incomplete = true;
	int holder = find_holder(&cause->openers, &wanted, own.pid);
	for (int of_others = 0;
	     of_others < 2 && !holder && openers_find(causes, cause->name, of_others, own, &openers); of_others++)
		if ((holder = find_holder(&openers, &wanted, own.pid)))
			cause->openers = openers;
	if (holder && (uint32_t)holder != cause->wait.other.pid)
		cause->wait.other = party_of_process(RELATION_HOLDER, causes->collector, holder);
	cause->needs_other = holder;
}

void describe_flock(struct causes *causes, struct thread *thread, struct wait_cause *cause)
{
	describe_lock(causes, thread, cause, true);
}

void describe_fcntl(struct causes *causes, struct thread *thread, struct wait_cause *cause)
{
	describe_lock(causes, thread, cause, false);
}
