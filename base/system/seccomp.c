#include "base/system/seccomp.h"

#include <errno.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

bool seccomp_kills_for(void (*make_calls)(void))
{
	if (prctl(PR_GET_SECCOMP) <= 0)
		return false;
	// No exit signal, so that the program's SIGCHLD handling never sees this child.
	pid_t child = (pid_t)syscall(SYS_clone, 0, 0, 0, 0, 0);
	if (child == 0) {
		prctl(PR_SET_DUMPABLE, 0);
		signal(SIGSYS, SIG_DFL);
		make_calls();
		_exit(0);
	}
	int status = 1;
	while (child > 0 && waitpid(child, &status, __WALL) < 0 && errno == EINTR)
		;
	return status != 0;
}

static void make_vm_calls(void)
{
	process_vm_readv(getpid(), NULL, 0, NULL, 0, 0);
	process_vm_writev(getpid(), NULL, 0, NULL, 0, 0);
}

bool seccomp_kills_for_vm_calls(void)
{
	static _Atomic enum { UNTRIED, HARMLESS, FATAL } answer;
	if (answer == UNTRIED)
		answer = seccomp_kills_for(make_vm_calls) ? FATAL : HARMLESS;
	return answer == FATAL;
}
