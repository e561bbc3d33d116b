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
#include "sampler/sources/wait_poller/i386_calls.h"
#include "sampler/target/target.h"

#define EPOLL_MEMO_KEPT_FOR (100 * MILLISECOND)
// Of a larger set, only this many are read.
enum { MOST_DESCRIPTORS = 16 };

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
		return strstr(target, "socket:")    ? WAIT_ON_SOCKET
		       : strstr(target, "pipe:")    ? WAIT_ON_PIPE
		       : strstr(target, "timerfd")  ? WAIT_ON_TIMER
		       : strstr(target, "pidfd")    ? WAIT_ON_CHILD
		       : strstr(target, "signalfd") ? WAIT_ON_SIGNAL
		                                    : WAIT_ON_EVENT;
	// The thread may be stuck on this very file system, which must not be asked again.
	struct statx cached;
	if (statx(AT_FDCWD, path, AT_STATX_DONT_SYNC, STATX_TYPE, &cached))
		return 0;
	return S_ISFIFO(cached.stx_mode) ? WAIT_ON_PIPE : S_ISCHR(cached.stx_mode) ? WAIT_ON_DEVICE : WAIT_ON_FILE;
}

static unsigned kinds_of_poll(const struct task_files *task, uint64_t address, uint64_t count)
{
	struct pollfd set[MOST_DESCRIPTORS];
	unsigned kinds = count ? 0 : WAIT_ON_TIMER;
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
	return found ? kinds : WAIT_ON_TIMER;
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
		memo->kinds = WAIT_ON_TIMER;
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
		return WAIT_ON_LOCK;
	if (is_one_of(name, " nanosleep clock_nanosleep "))
		return WAIT_ON_TIMER;
	if (is_one_of(name, " epoll_wait epoll_pwait epoll_pwait2 "))
		return kinds_of_epoll(task, arguments[0], memo);
	// That is pause(), on a CPU that has no such call.
	if (strcmp(name, "ppoll") == 0 && !arguments[1] && !arguments[2])
		return WAIT_ON_SIGNAL;
	if (is_one_of(name, " poll ppoll "))
		return kinds_of_poll(task, arguments[0], arguments[1]);
	if (is_one_of(name, " select pselect6 "))
		return kinds_of_select(task, arguments);
	if (is_one_of(name, " accept accept4 connect recvfrom recvmsg recvmmsg sendto sendmsg sendmmsg "))
		return WAIT_ON_SOCKET;
	if (is_one_of(name, " read write readv writev pread64 pwrite64 preadv pwritev preadv2 pwritev2 sendfile "
	                    "splice tee vmsplice "
	                    "copy_file_range ioctl "))
		return kind_of_descriptor(task, arguments[0]);
	if (is_one_of(name, " wait4 waitid vfork clone clone3 "))
		return WAIT_ON_CHILD;
	if (is_one_of(name, " pause rt_sigsuspend rt_sigtimedwait "))
		return WAIT_ON_SIGNAL;
	if (is_one_of(name, " open openat openat2 creat fsync fdatasync sync syncfs sync_file_range msync "
	                    "fallocate truncate ftruncate "
	                    "stat lstat fstat newfstatat statx getdents64 readlink readlinkat rename renameat "
	                    "renameat2 unlink unlinkat "
	                    "mkdir mkdirat rmdir io_getevents io_submit "))
		return WAIT_ON_FILE;
	return 0;
}

struct log_wait classify_wait(const struct task_files *task, const struct system_call *call,
                              struct epoll_memo *memo)
{
	if (call->number == UNKNOWN_SYSTEM_CALL || call->number == NO_SYSTEM_CALL)
		return (struct log_wait){call->number == NO_SYSTEM_CALL ? WAIT_PAGE_FAULT_OR_STOP : WAIT_UNKNOWN};
	struct log_wait wait = {WAIT_SYSTEM_CALL};
	const char *name = (size_t)call->number < COUNT_OF(call_names) ? call_names[call->number] : NULL;
	if (RUNS_I386 && call->is_i386)
		name = i386_call_name(call);
	if (name) {
		snprintf(wait.call, sizeof wait.call, "%s", name);
		if (RUNS_I386 && call->is_i386)
			name = i386_call_twin(name);
		wait.objects = kinds_of_call(task, name, call->arguments, memo);
	} else {
		snprintf(wait.call, sizeof wait.call, "system call %d", (int)call->number);
	}
	return wait;
}
