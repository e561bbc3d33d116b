// The calls that wait with a mask of their own.
//
// A sample that waited in one is delivered ahead of the program's signal that ended it. The return from the
// agent's handler then restores the old mask, which may block that signal again before its handler has run.
#include <errno.h>

#include "base/raw_syscall.h"
#include "runtime-hooks/preload/preload.h"

// Lets pending signals through once more, without waiting.
static int finish_wait(int result, const sigset_t *mask, unsigned samples_before)
{
	if (result < 0 && errno == EINTR && actions_samples_on_thread() != samples_before)
		raw_syscall(SYS_ppoll, NULL, 0, &(struct timespec){0}, mask, sizeof(uint64_t));
	return result;
}

#define WAIT_WITH(mask, call) \
	unsigned samples_before = actions_samples_on_thread(); \
	return (mask) ? finish_wait(next()->call, mask, samples_before) : next()->call

WRAPPER(int, sigsuspend, const sigset_t *mask)
{
	WAIT_WITH(mask, sigsuspend(mask));
}

WRAPPER(int, ppoll, void *descriptors, unsigned long count, const void *timeout, const sigset_t *mask)
{
	WAIT_WITH(mask, ppoll(descriptors, count, timeout, mask));
}

WRAPPER(int, __ppoll_chk, void *descriptors, unsigned long count, const void *timeout, const sigset_t *mask,
        size_t size)
{
	WAIT_WITH(mask, __ppoll_chk(descriptors, count, timeout, mask, size));
}

WRAPPER(int, pselect, int count, void *readable, void *writable, void *urgent, const void *timeout,
        const sigset_t *mask)
{
	WAIT_WITH(mask, pselect(count, readable, writable, urgent, timeout, mask));
}

WRAPPER(int, epoll_pwait, int epoll, void *events, int most, int timeout, const sigset_t *mask)
{
	WAIT_WITH(mask, epoll_pwait(epoll, events, most, timeout, mask));
}

WRAPPER(int, epoll_pwait2, int epoll, void *events, int most, const void *timeout, const sigset_t *mask)
{
	WAIT_WITH(mask, epoll_pwait2(epoll, events, most, timeout, mask));
}
