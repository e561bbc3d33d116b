// The calls by which one thread ends another's wait. Each wrapper ends in a tail call.
#include <pthread.h>

#include "runtime-hooks/agent/preload/preload.h"
#include "sampler/protocol/wakers.h"

#define TRANSFER(name, is_written, arguments, ...) \
	WRAPPER(ssize_t, name, int descriptor, __VA_ARGS__) \
	{ \
		agent_note_wake(waker_key_of_descriptor(descriptor, is_written)); \
		return next()->name arguments; \
	}

TRANSFER(write, true, (descriptor, bytes, size), const void *bytes, size_t size)
TRANSFER(writev, true, (descriptor, parts, count), const void *parts, int count)
TRANSFER(send, true, (descriptor, bytes, size, flags), const void *bytes, size_t size, int flags)
TRANSFER(sendto, true, (descriptor, bytes, size, flags, address, length), const void *bytes, size_t size,
         int flags, const void *address, unsigned length)
TRANSFER(sendmsg, true, (descriptor, message, flags), const void *message, int flags)
TRANSFER(read, false, (descriptor, bytes, size), void *bytes, size_t size)
TRANSFER(__read_chk, false, (descriptor, bytes, size, room), void *bytes, size_t size, size_t room)
TRANSFER(readv, false, (descriptor, parts, count), const void *parts, int count)
TRANSFER(recv, false, (descriptor, bytes, size, flags), void *bytes, size_t size, int flags)
TRANSFER(recvfrom, false, (descriptor, bytes, size, flags, address, length), void *bytes, size_t size,
         int flags, void *address, void *length)
TRANSFER(recvmsg, false, (descriptor, message, flags), void *message, int flags)

WRAPPER(int, sem_post, void *semaphore)
{
	agent_note_wake(waker_key_of_futex((uintptr_t)semaphore));
	return next()->sem_post(semaphore);
}

WRAPPER(int, pthread_barrier_wait, void *barrier)
{
	agent_note_wake(waker_key_of_futex((uintptr_t)barrier + 4));
	return next()->pthread_barrier_wait(barrier);
}

// An rwlock does not know its readers.
WRAPPER(int, pthread_rwlock_unlock, void *lock)
{
	agent_note_wake(waker_key_of_futex((uintptr_t)lock + 8));
	return next()->pthread_rwlock_unlock(lock);
}

WRAPPER(int, kill, pid_t pid, int signal)
{
	if (pid > 0 && signal && !preload.is_sandboxed)
		agent_note_signal(pid);
	return next()->kill(pid, signal);
}

// musl's waiters sleep on words of their own.
#ifdef __GLIBC__

// The futex words lie at one of these offsets, by glibc's version.
static void note_condition(const pthread_cond_t *condition)
{
	agent_note_wake(waker_key_of_futex((uintptr_t)condition + 32));
	agent_note_wake(waker_key_of_futex((uintptr_t)condition + 40));
}

// On x86-64, a caller that asks for the first version or for none has another kind of condition variable. So
// these stand in for the present version alone, which glibc.map declares.
#define CONDITION_WRAPPER(name) \
	EXPORT int versioned_##name(pthread_cond_t *condition); \
	__asm__(".symver versioned_" #name ", " #name "@" CONDITION_GLIBC_VERSION); \
	int versioned_##name(pthread_cond_t *condition) \
	{ \
		note_condition(condition); \
		return next()->name(condition); \
	}

CONDITION_WRAPPER(pthread_cond_signal)
CONDITION_WRAPPER(pthread_cond_broadcast)

#endif
