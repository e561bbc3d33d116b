// A program that installs a seccomp filter has not allowed for the agent's system calls. The filter is read
// first, and if it would kill or trap one of them, the agent does without perf_event, or stops altogether.
#include <errno.h>
#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/seccomp.h>

#include "base/cpu/raw_syscall.h"
#include "runtime-hooks/agent/preload/preload.h"

// Bounds the search of a filter's paths. Running out counts as harm.
enum { MOST_STEPS = 20000, MOST_BRANCHES = 64 };

static const int calls_for_perf[] = {SYS_perf_event_open, SYS_ioctl, SYS_getrusage};
static const int other_calls[] = {
    SYS_rt_sigreturn,  SYS_rt_sigaction, SYS_rt_sigprocmask,
    SYS_rt_sigpending, SYS_sigaltstack,  SYS_ppoll,
    SYS_clock_gettime, SYS_clock_getres, SYS_timer_create,
    SYS_timer_settime, SYS_timer_delete, SYS_process_vm_readv,
    SYS_getpid,        SYS_gettid,       SYS_getuid,
    SYS_getgid,        SYS_kill,         SYS_prctl,
    SYS_prlimit64,     SYS_nanosleep,    SYS_mmap,
    SYS_munmap,        SYS_mprotect,     SYS_madvise,
    SYS_memfd_create,  SYS_ftruncate,    SYS_fcntl,
    SYS_socket,        SYS_connect,      SYS_getsockopt,
    SYS_sendmsg,       SYS_openat,       SYS_read,
    SYS_pread64,       SYS_fstat,        SYS_newfstatat,
    SYS_faccessat,     SYS_readlinkat,   SYS_getcwd,
    SYS_close,         SYS_futex,        SYS_process_vm_writev,
};

// One way through the filter. Only the call's number and the CPU are known, so a test of anything else goes
// both ways.
struct path {
	uint32_t at, value;
	bool is_known;
};

static bool is_harmless(uint32_t verdict)
{
	verdict &= SECCOMP_RET_ACTION_FULL;
	return verdict == SECCOMP_RET_ALLOW || verdict == SECCOMP_RET_LOG || verdict == SECCOMP_RET_ERRNO;
}

static bool jump_is_taken(const struct sock_filter *step, uint32_t value)
{
	switch (BPF_OP(step->code)) {
	case BPF_JEQ: return value == step->k;
	case BPF_JGT: return value > step->k;
	case BPF_JGE: return value >= step->k;
	default: return value & step->k;
	}
}

static bool could_harm(const struct sock_fprog *filter, int call)
{
	struct path open[MOST_BRANCHES] = {{0}};
	size_t open_count = 1;
	for (int steps = 0; open_count; steps++) {
		struct path *path = &open[open_count - 1];
		if (path->at >= filter->len || steps == MOST_STEPS || open_count == MOST_BRANCHES)
			return true;
		const struct sock_filter *step = &filter->filter[path->at++];
		if (BPF_CLASS(step->code) == BPF_RET) {
			if (step->code != (BPF_RET | BPF_K) || !is_harmless(step->k))
				return true;
			open_count--;
		} else if (step->code == (BPF_JMP | BPF_JA)) {
			path->at += step->k;
		} else if (BPF_CLASS(step->code) == BPF_JMP && path->is_known && BPF_SRC(step->code) == BPF_K) {
			path->at += jump_is_taken(step, path->value) ? step->jt : step->jf;
		} else if (BPF_CLASS(step->code) == BPF_JMP) {
			open[open_count++] = (struct path){path->at + step->jt, path->value, path->is_known};
			path->at += step->jf;
		} else {
			path->is_known =
			    step->code == (BPF_LD | BPF_W | BPF_ABS) && step->k <= offsetof(struct seccomp_data, arch);
			path->value = step->k == offsetof(struct seccomp_data, nr) ? (uint32_t)call : NATIVE_AUDIT_ARCH;
		}
	}
	return false;
}

static bool could_harm_any(const struct sock_fprog *filter, const int *calls, size_t count)
{
	while (count && !could_harm(filter, calls[count - 1]))
		count--;
	return count > 0;
}

void sandbox_prepare_for(const void *filter)
{
	if (!preload.path || preload.is_sandboxed)
		return;
	if (!filter || could_harm_any(filter, other_calls, COUNT_OF(other_calls))) {
		if (preload_owns_process()) {
			agent_post(NOTICE_EXECUTING, 0,
			           &(union notice){.exec = {agent_now(), raw_clock_read(CLOCK_PROCESS_CPUTIME_ID),
			                                    .kind = PROGRAM_SANDBOXED}},
			           program_invocation_short_name);
			agent_stop();
			// Lets signals already on their way to other threads arrive while returning from them is allowed.
			raw_syscall(SYS_nanosleep, &(struct timespec){.tv_nsec = MILLISECOND}, NULL);
		}
		preload.is_sandboxed = true;
	} else if (could_harm_any(filter, calls_for_perf, COUNT_OF(calls_for_perf))) {
		preload.link[LINK_AVOIDS_PERF] = true;
		agent_avoid_perf();
	}
}
