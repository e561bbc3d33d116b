// System calls that touch neither errno nor a symbol that the program or a sanitizer could intercept.
// A failure is a negative errno.
#pragma once

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include "base/cpu/cpu.h"
#include "base/system/clock.h"

// Older headers lack it. The number is the same on every CPU.
#ifndef SYS_close_range
#define SYS_close_range 436
#endif

// As rt_sigaction takes it.
struct kernel_sigaction {
	void (*handler)(int);
	unsigned long flags;
	void (*restorer)(void);
	unsigned long mask;
};

#define RAW_SYSCALL_PADDED(number, a, b, c, d, e, f, ...) \
	raw_syscall6(number, (long)(a), (long)(b), (long)(c), (long)(d), (long)(e), (long)(f))
#define raw_syscall(...) RAW_SYSCALL_PADDED(__VA_ARGS__, 0, 0, 0, 0, 0, 0, 0)

// Gives 0 on failure.
static inline uint64_t raw_clock_read(long clock)
{
	struct timespec time = {0};
	raw_syscall(SYS_clock_gettime, clock, &time);
	return timespec_to_ns(time);
}

// The interval of the kernel's timer tick. gVisor claims 1 ns, and ticks at Linux's slowest rate.
static inline uint64_t raw_tick_interval(void)
{
	struct timespec resolution = {0};
	raw_syscall(SYS_clock_getres, CLOCK_MONOTONIC_COARSE, &resolution);
	uint64_t tick = timespec_to_ns(resolution);
	return tick < MILLISECOND / 2 ? 10 * MILLISECOND : tick;
}

// Its place in the kernel's mask. sigaddset and its kin refuse the signals that glibc reserves.
static inline uint64_t signal_bit(int signal)
{
	return UINT64_C(1) << (signal - 1);
}

// Blocks every signal, and returns the mask to restore.
static inline uint64_t raw_block_signals(void)
{
	uint64_t all = UINT64_MAX, mask = 0;
	raw_syscall(SYS_rt_sigprocmask, SIG_SETMASK, &all, &mask, sizeof mask);
	return mask;
}

static inline void raw_restore_signals(uint64_t mask)
{
	raw_syscall(SYS_rt_sigprocmask, SIG_SETMASK, &mask, NULL, sizeof mask);
}

// Private, zeroed memory, at `fixed_address` unless that is NULL. Gives NULL on failure.
static inline void *raw_map(void *fixed_address, size_t size, int protection)
{
	int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | (fixed_address ? MAP_FIXED : 0);
	long address = raw_syscall(SYS_mmap, fixed_address, size, protection, flags, -1, 0);
	return address < 0 ? NULL : (void *)address;
}

// Set where a seccomp filter would kill for process_vm_readv or process_vm_writev. Each library has its own.
__attribute__((weak, visibility("hidden"))) bool raw_avoids_vm_calls = false;

static inline long raw_vm_call(long call, long tid, const struct iovec *local, size_t count,
                               const struct iovec *remote)
{
	return raw_avoids_vm_calls ? -EPERM : raw_syscall(call, tid, local, count, remote, 1, 0);
}

// Copies from this process's memory and cannot fault. Returns how much could be read.
static inline size_t raw_read_own(long tid, void *to, uintptr_t from, size_t size)
{
	struct iovec local = {to, size}, remote = {(void *)from, size};
	long copied = raw_vm_call(SYS_process_vm_readv, tid, &local, 1, &remote);
	// Docker 20.10's policy refuses that call.
	if (copied == -EPERM || copied == -ENOSYS) {
		long memory = raw_syscall(SYS_openat, AT_FDCWD, "/proc/thread-self/mem", O_RDONLY | O_CLOEXEC);
		if (memory >= 0) {
			copied = raw_syscall(SYS_pread64, memory, to, size, from);
			raw_syscall(SYS_close, memory);
		}
	}
	return copied < 0 ? 0 : (size_t)copied;
}

// The same for pieces, which come to lie side by side. It stops at the first that cannot be read.
static inline size_t raw_gather_own(long tid, void *to, const struct iovec *pieces, size_t count)
{
	struct iovec whole = {to, 0};
	for (size_t i = 0; i < count; i++)
		whole.iov_len += pieces[i].iov_len;
	// The kernel pins each page of the remote side, which is slow, so that side is the one buffer.
	long copied = count ? raw_vm_call(SYS_process_vm_writev, tid, pieces, count, &whole) : 0;
	if (copied != -EPERM && copied != -ENOSYS)
		return copied < 0 ? 0 : (size_t)copied;
	size_t size = 0;
	for (const struct iovec *piece = pieces;
	     piece < pieces + count &&
	     raw_read_own(tid, (uint8_t *)to + size, (uintptr_t)piece->iov_base, piece->iov_len) == piece->iov_len;
	     piece++)
		size += piece->iov_len;
	return size;
}
