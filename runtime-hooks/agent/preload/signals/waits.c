// The waits that a handler always ends with EINTR.
//
// A tick that lands as a thread enters one leaves a sample that is delivered when the thread next wakes. If it
// wakes only to be stopped and continued, or for a signal that the wait's own mask let through, the kernel
// would have gone on with the wait or run the program's handler. So these wait again, for the time that is
// left.
#include <errno.h>
#include <sys/time.h>

#include "runtime-hooks/agent/preload/preload.h"

struct wait {
	struct deliveries before;
	int saved_errno;
	uint64_t start; // 0 if it has no timeout
};

bool waits_only_sampled_since(struct deliveries before)
{
	// The search takes a while, so the count is read again after it.
	return deliveries.samples != before.samples && deliveries.to_program == before.to_program &&
	       !handlers_has_unknown() && deliveries.to_program == before.to_program;
}

static struct wait begin_wait(bool has_timeout)
{
	return (struct wait){deliveries, errno,
	                     has_timeout && preload.signal && !preload.is_sandboxed ? agent_now() : 0};
}

// `mask` is the wait's own, or NULL.
static bool must_resume(struct wait *wait, bool was_interrupted, const sigset_t *mask)
{
	if (!was_interrupted || preload.is_sandboxed)
		return false;
	struct deliveries now = deliveries;
	if (waits_only_sampled_since(wait->before)) {
		wait->before = now;
		errno = wait->saved_errno;
		return true;
	}
	// The return from the sample's handler has blocked the program's signal again.
	if (mask && now.samples != wait->before.samples)
		raw_syscall(SYS_ppoll, NULL, 0, &(struct timespec){0}, mask, sizeof(uint64_t));
	return false;
}

static struct timespec time_left(const struct wait *wait, struct timespec timeout)
{
	struct timespec passed = ns_to_timespec(agent_now() - wait->start);
	bool borrows = timeout.tv_nsec < passed.tv_nsec;
	timeout.tv_sec -= passed.tv_sec + borrows;
	timeout.tv_nsec += (borrows ? (long)SECOND : 0) - passed.tv_nsec;
	if (timeout.tv_sec < 0)
		timeout = (struct timespec){0};
	return timeout;
}

static const struct timespec *time_left_or_null(const struct wait *wait, const struct timespec *timeout,
                                                struct timespec *left)
{
	if (!timeout)
		return NULL;
	*left = time_left(wait, *timeout);
	return left;
}

static int milliseconds_left(const struct wait *wait, int timeout)
{
	return timeout <= 0 ? timeout
	                    : (int)saturating_sub((uint64_t)timeout, (agent_now() - wait->start) / MILLISECOND);
}

// `first` and `again` are calls of the next function. `again` can use `wait`.
#define WAIT(type, has_timeout, mask, first, again) \
	struct wait wait = begin_wait(has_timeout); \
	type result = next()->first; \
	while (must_resume(&wait, result == -1 && errno == EINTR, mask)) \
		result = next()->again; \
	return result

#define WAIT_AS_ASKED(mask, call) WAIT(int, false, mask, call, call)
#define LEFT(timeout) time_left_or_null(&wait, timeout, &(struct timespec){0})

WRAPPER(int, pause, void)
{
	WAIT_AS_ASKED(NULL, pause());
}

WRAPPER(int, sigsuspend, const sigset_t *mask)
{
	WAIT_AS_ASKED(mask, sigsuspend(mask));
}

// glibc's select leaves the time that is left in `timeout`, and musl's leaves that as it was.
static struct timeval *time_left_for_select(const struct wait *wait, struct timeval *timeout,
                                            struct timeval *left)
{
	if (!wait->start)
		return timeout;
	struct timespec rest = time_left(wait, (struct timespec){timeout->tv_sec, timeout->tv_usec * 1000});
	*left = (struct timeval){rest.tv_sec, (rest.tv_nsec + 999) / 1000};
	return left;
}

WRAPPER(int, select, int count, void *readable, void *writable, void *urgent, struct timeval *timeout)
{
	WAIT(int, timeout &&libc_is_musl(), NULL, select(count, readable, writable, urgent, timeout),
	     select(count, readable, writable, urgent, time_left_for_select(&wait, timeout, &(struct timeval){0})));
}

WRAPPER(int, sem_timedwait, void *semaphore, const void *deadline)
{
	WAIT_AS_ASKED(NULL, sem_timedwait(semaphore, deadline));
}

WRAPPER(int, sem_clockwait, void *semaphore, clockid_t clock, const void *deadline)
{
	WAIT_AS_ASKED(NULL, sem_clockwait(semaphore, clock, deadline));
}

WRAPPER(int, msgsnd, int queue, const void *message, size_t size, int flags)
{
	WAIT_AS_ASKED(NULL, msgsnd(queue, message, size, flags));
}

WRAPPER(long, msgrcv, int queue, void *message, size_t size, long type, int flags)
{
	WAIT(long, false, NULL, msgrcv(queue, message, size, type, flags),
	     msgrcv(queue, message, size, type, flags));
}

WRAPPER(int, poll, void *descriptors, unsigned long count, int timeout)
{
	WAIT(int, timeout > 0, NULL, poll(descriptors, count, timeout),
	     poll(descriptors, count, milliseconds_left(&wait, timeout)));
}

WRAPPER(int, __poll_chk, void *descriptors, unsigned long count, int timeout, size_t size)
{
	WAIT(int, timeout > 0, NULL, __poll_chk(descriptors, count, timeout, size),
	     poll(descriptors, count, milliseconds_left(&wait, timeout)));
}

WRAPPER(int, ppoll, void *descriptors, unsigned long count, const struct timespec *timeout,
        const sigset_t *mask)
{
	WAIT(int, timeout, mask, ppoll(descriptors, count, timeout, mask),
	     ppoll(descriptors, count, LEFT(timeout), mask));
}

WRAPPER(int, __ppoll_chk, void *descriptors, unsigned long count, const struct timespec *timeout,
        const sigset_t *mask, size_t size)
{
	WAIT(int, timeout, mask, __ppoll_chk(descriptors, count, timeout, mask, size),
	     ppoll(descriptors, count, LEFT(timeout), mask));
}

WRAPPER(int, pselect, int count, void *readable, void *writable, void *urgent, const struct timespec *timeout,
        const sigset_t *mask)
{
	WAIT(int, timeout, mask, pselect(count, readable, writable, urgent, timeout, mask),
	     pselect(count, readable, writable, urgent, LEFT(timeout), mask));
}

WRAPPER(int, epoll_pwait, int epoll, void *events, int most, int timeout, const sigset_t *mask)
{
	if (!mask)
		return next()->epoll_pwait(epoll, events, most, timeout, mask);
	WAIT(int, timeout > 0, mask, epoll_pwait(epoll, events, most, timeout, mask),
	     epoll_pwait(epoll, events, most, milliseconds_left(&wait, timeout), mask));
}

WRAPPER(int, epoll_pwait2, int epoll, void *events, int most, const struct timespec *timeout,
        const sigset_t *mask)
{
	if (!mask)
		return next()->epoll_pwait2(epoll, events, most, timeout, mask);
	WAIT(int, timeout, mask, epoll_pwait2(epoll, events, most, timeout, mask),
	     epoll_pwait2(epoll, events, most, LEFT(timeout), mask));
}

// Returns 0 or an errno. The kernel says what is left, by the sleep's own clock.
static int resume_sleep(struct wait *wait, clockid_t clock, int flags, struct timespec *rest)
{
	int failure = EINTR;
	while (must_resume(wait, failure == EINTR, NULL))
		failure = next()->clock_nanosleep(clock, flags, rest, rest);
	return failure;
}

// The same with nanosleep's result.
static int resume_plain_sleep(struct wait *wait, struct timespec rest, struct timespec *left)
{
	int failure = resume_sleep(wait, CLOCK_REALTIME, 0, &rest);
	if (failure && left)
		*left = rest;
	return failure ? (errno = failure, -1) : 0;
}

WRAPPER(int, clock_nanosleep, clockid_t clock, int flags, const struct timespec *time, struct timespec *left)
{
	struct wait wait = begin_wait(false);
	struct timespec rest;
	int failure = next()->clock_nanosleep(clock, flags, time, &rest);
	if (failure != EINTR)
		return failure;
	rest = flags & TIMER_ABSTIME ? *time : rest;
	failure = resume_sleep(&wait, clock, flags, &rest);
	if (failure && left && !(flags & TIMER_ABSTIME))
		*left = rest;
	return failure;
}

WRAPPER(int, nanosleep, const struct timespec *time, struct timespec *left)
{
	struct wait wait = begin_wait(false);
	struct timespec rest;
	int result = next()->nanosleep(time, &rest);
	return result && errno == EINTR ? resume_plain_sleep(&wait, rest, left) : result;
}

WRAPPER(int, thrd_sleep, const struct timespec *time, struct timespec *left)
{
	struct wait wait = begin_wait(false);
	struct timespec rest;
	int result = next()->thrd_sleep(time, &rest);
	return result == -1 ? resume_plain_sleep(&wait, rest, left) : result;
}

WRAPPER(int, usleep, unsigned microseconds)
{
	struct wait wait = begin_wait(true);
	int result = next()->usleep(microseconds);
	return result && errno == EINTR && wait.start
	           ? resume_plain_sleep(&wait, time_left(&wait, ns_to_timespec(microseconds * MICROSECOND)), NULL)
	           : result;
}

// With less than a second left, only errno shows that it was cut short.
WRAPPER(unsigned, sleep, unsigned seconds)
{
	struct wait wait = begin_wait(true);
	errno = 0;
	struct timespec rest = {next()->sleep(seconds)};
	if (errno != EINTR)
		errno = wait.saved_errno;
	else if (wait.start && resume_plain_sleep(&wait, time_left(&wait, (struct timespec){seconds}), &rest) == 0)
		return 0;
	return (unsigned)rest.tv_sec;
}
