#include "sampler/sources/wait_poller/wait_kind.h"

#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/system/clock.h"
#include "base/system/files.h"
#include "sampler/target/target.h"
#include "writer/vocabulary.h"

#define EPOLL_MEMO_KEPT_FOR (100 * MILLISECOND)
// Of a larger set, only this many are read.
enum { MOST_DESCRIPTORS = 16 };

enum kind {
	KIND_SOCKET = 1 << 0,
	KIND_PIPE = 1 << 1,
	KIND_FILE = 1 << 2,
	KIND_DEVICE = 1 << 3,
	KIND_LOCK = 1 << 4,
	KIND_TIMER = 1 << 5,
	KIND_CHILD = 1 << 6,
	KIND_SIGNAL = 1 << 7,
	KIND_EVENT = 1 << 8,
};

static const char *const kind_names[] = {"socket", "pipe",  "file",   "device", "lock",
                                         "timer",  "child", "signal", "event"};

static const char *const call_names[] = {
#include "system_call_names.inc"
};

static unsigned kind_of_descriptor(const struct task_files *task, uint64_t descriptor)
{
	char path[96], target[32] = "";
	snprintf(path, sizeof path, "/proc/%d/task/%d/fd/%d", task->pid, task->tid, (int)descriptor);
	if (readlink(path, target, sizeof target - 1) < 0)
		return 0;
	if (target[0] != '/')
		return strstr(target, "socket:")    ? KIND_SOCKET
		       : strstr(target, "pipe:")    ? KIND_PIPE
		       : strstr(target, "timerfd")  ? KIND_TIMER
		       : strstr(target, "pidfd")    ? KIND_CHILD
		       : strstr(target, "signalfd") ? KIND_SIGNAL
		                                    : KIND_EVENT;
	// The thread may be stuck on this very file system, which must not be asked again.
	struct statx cached;
	if (statx(AT_FDCWD, path, AT_STATX_DONT_SYNC, STATX_TYPE, &cached))
		return 0;
	return S_ISFIFO(cached.stx_mode) ? KIND_PIPE : S_ISCHR(cached.stx_mode) ? KIND_DEVICE : KIND_FILE;
}

static unsigned kinds_of_poll(const struct task_files *task, uint64_t address, uint64_t count)
{
	struct pollfd set[MOST_DESCRIPTORS];
	unsigned kinds = count ? 0 : KIND_TIMER;
	size_t size = target_read_memory(task->tid, address, set, min_u64(count, MOST_DESCRIPTORS) * sizeof *set);
	for (size_t i = 0; i < size / sizeof *set; i++)
		kinds |= kind_of_descriptor(task, (uint64_t)set[i].fd);
	return kinds;
}

static unsigned kinds_of_select(const struct task_files *task, const uint64_t *arguments)
{
	unsigned kinds = 0, found = 0;
	for (int set = 1; set <= 3; set++) {
		uint8_t bits[FD_SETSIZE / 8];
		size_t count = min_u64((uint32_t)arguments[0], FD_SETSIZE);
		size_t size = arguments[set] ? target_read_memory(task->tid, arguments[set], bits, (count + 7) / 8) : 0;
		for (size_t i = 0; i < min_u64(count, size * 8) && found < MOST_DESCRIPTORS; i++) {
			if (bits[i / 8] >> i % 8 & 1) {
				kinds |= kind_of_descriptor(task, i);
				found++;
			}
		}
	}
	return found ? kinds : KIND_TIMER;
}

static unsigned kinds_of_epoll(const struct task_files *task, uint64_t descriptor, struct epoll_memo *memo)
{
	uint64_t now = clock_now();
	if (memo->descriptor == descriptor && now - memo->time < EPOLL_MEMO_KEPT_FOR)
		return memo->kinds;
	char listing[MOST_DESCRIPTORS * 100];
	*memo = (struct epoll_memo){descriptor, now, 0};
	if (!read_small_file(listing, sizeof listing, "/proc/%d/task/%d/fdinfo/%d", task->pid, task->tid,
	                     (int)descriptor))
		return 0;
	if (!strstr(listing, "tfd:"))
		memo->kinds = KIND_TIMER;
	for (char *at = listing; (at = strstr(at, "tfd:")) && strchr(at, 'e');)
		memo->kinds |= kind_of_descriptor(task, strtoull(at + strlen("tfd:"), &at, 10));
	return memo->kinds;
}

static bool is_one_of(const char *name, const char *list)
{
	char padded[48];
	snprintf(padded, sizeof padded, " %s ", name);
	return strstr(list, padded) != NULL;
}

// By name, since the set of calls differs from one CPU to the next.
static unsigned kinds_of_call(const struct task_files *task, const char *name, const uint64_t *arguments,
                              struct epoll_memo *memo)
{
	if (is_one_of(name, " futex futex_waitv futex_wait flock fcntl semop semtimedop "))
		return KIND_LOCK;
	if (is_one_of(name, " nanosleep clock_nanosleep "))
		return KIND_TIMER;
	if (is_one_of(name, " epoll_wait epoll_pwait epoll_pwait2 "))
		return kinds_of_epoll(task, arguments[0], memo);
	// That is pause(), on a CPU that has no such call.
	if (strcmp(name, "ppoll") == 0 && !arguments[1] && !arguments[2])
		return KIND_SIGNAL;
	if (is_one_of(name, " poll ppoll "))
		return kinds_of_poll(task, arguments[0], arguments[1]);
	if (is_one_of(name, " select pselect6 "))
		return kinds_of_select(task, arguments);
	if (is_one_of(name, " accept accept4 connect recvfrom recvmsg recvmmsg sendto sendmsg sendmmsg "))
		return KIND_SOCKET;
	if (is_one_of(name, " read write readv writev pread64 pwrite64 preadv pwritev preadv2 pwritev2 sendfile "
	                    "splice tee vmsplice "
	                    "copy_file_range ioctl "))
		return kind_of_descriptor(task, arguments[0]);
	if (is_one_of(name, " wait4 waitid vfork clone clone3 "))
		return KIND_CHILD;
	if (is_one_of(name, " pause rt_sigsuspend rt_sigtimedwait "))
		return KIND_SIGNAL;
	if (is_one_of(name, " open openat openat2 creat fsync fdatasync sync syncfs sync_file_range msync "
	                    "fallocate truncate ftruncate "
	                    "stat lstat fstat newfstatat statx getdents64 readlink readlinkat rename renameat "
	                    "renameat2 unlink unlinkat "
	                    "mkdir mkdirat rmdir io_getevents io_submit "))
		return KIND_FILE;
	return 0;
}

void describe_wait(const struct task_files *task, const struct system_call *call, struct epoll_memo *memo,
                   char *text, size_t size)
{
	const char *name =
	    call->number >= 0 && call->number < (long)COUNT_OF(call_names) ? call_names[call->number] : NULL;
	if (call->number == UNKNOWN_SYSTEM_CALL) {
		snprintf(text, size, MARKER_BLOCKED_PREFIX "]");
	} else if (call->number == NO_SYSTEM_CALL) {
		snprintf(text, size, MARKER_PAGE_FAULT_OR_STOP);
	} else if (!name) {
		snprintf(text, size, MARKER_BLOCKED_PREFIX " in system call %ld]", call->number);
	} else {
		char list[80] = "";
		unsigned kinds = kinds_of_call(task, name, call->arguments, memo);
		for (size_t i = 0, length = 0; i < COUNT_OF(kind_names); i++)
			if (kinds >> i & 1)
				length += (size_t)snprintf(list + length, sizeof list - length, "%s%s", length ? ", " : ": ",
				                           kind_names[i]);
		snprintf(text, size, MARKER_BLOCKED_PREFIX " in %s%s]", name, list);
	}
}
