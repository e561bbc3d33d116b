#include "base/system/seccomp.h"

#include <errno.h>
#include <linux/perf_event.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

enum { VM_CALLS = 1 << 0, PERF_EVENT_OPEN = 1 << 1, ALL_CALLS = VM_CALLS | PERF_EVENT_OPEN };

// A filter sees no memory, so the calls need not be ones that could succeed.
static bool child_dies_of(unsigned calls)
{
	// No exit signal, so that the program's SIGCHLD handling never sees this child.
	pid_t child = (pid_t)syscall(SYS_clone, 0, 0, 0, 0, 0);
	if (child == 0) {
		prctl(PR_SET_DUMPABLE, 0);
		signal(SIGSYS, SIG_DFL);
		if (calls & VM_CALLS) {
			process_vm_readv(getpid(), NULL, 0, NULL, 0, 0);
			process_vm_writev(getpid(), NULL, 0, NULL, 0, 0);
		}
		if (calls & PERF_EVENT_OPEN)
			syscall(SYS_perf_event_open, NULL, (long)gettid(), -1L, -1L, PERF_FLAG_FD_CLOEXEC);
		_exit(0);
	}
	int status = 1;
	while (child > 0 && waitpid(child, &status, __WALL) < 0 && errno == EINTR)
		;
	return status != 0;
}

// Most filters kill for none, which one child can tell. Without a filter, the other calls stay untried: a
// program may yet install one.
static bool kills_for(unsigned call)
{
	static _Atomic unsigned tried, fatal;
	if (tried & call)
		return fatal & call;
	bool has_filter = prctl(PR_GET_SECCOMP) > 0,
	     kills_for_none = has_filter && !tried && !child_dies_of(ALL_CALLS);
	if (has_filter && !kills_for_none && child_dies_of(call))
		fatal |= call;
	tried |= kills_for_none ? ALL_CALLS : call;
	return fatal & call;
}

bool seccomp_kills_for_vm_calls(void)
{
	return kills_for(VM_CALLS);
}

bool seccomp_kills_for_perf_event(void)
{
	return kills_for(PERF_EVENT_OPEN);
}
