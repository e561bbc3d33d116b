#include "cli/common/target.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sys/signalfd.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/error.h"
#include "base/system/clock.h"
#include "base/system/proc.h"

#define POLL_INTERVAL (100 * MILLISECOND)

bool target_open(struct target *target, int pid, uint64_t duration)
{
	int process = (int)process_status_number(pid, "\nTgid:");
	if (!process)
		return complain("there is no process %d; check the pid, as with 'pgrep -a NAME'", pid);
	if (process != pid)
		return complain("%d is a thread; give its process, with -p %d", pid, process);
	sigset_t stopping;
	sigemptyset(&stopping);
	sigaddset(&stopping, SIGINT);
	sigaddset(&stopping, SIGTERM);
	sigaddset(&stopping, SIGHUP);
	sigprocmask(SIG_BLOCK, &stopping, NULL);
	*target = (struct target){.pid = pid,
	                          .ending = (int)syscall(SYS_pidfd_open, pid, 0),
	                          .signals = signalfd(-1, &stopping, SFD_CLOEXEC),
	                          .deadline = duration ? clock_now() + duration : UINT64_MAX};
	read_command_line(pid, target->command, sizeof target->command);
	return true;
}

bool target_wait(const struct target *target, uint64_t until)
{
	struct pollfd descriptors[] = {{target->ending, POLLIN, 0}, {target->signals, POLLIN, 0}};
	struct timespec timeout =
	    ns_to_timespec(min_u64(saturating_sub(min_u64(until, target->deadline), clock_now()), POLL_INTERVAL));
	bool has_ended = ppoll(descriptors, COUNT_OF(descriptors), &timeout, NULL) > 0;
	// Then a pending one is a second interruption.
	if (descriptors[1].revents &&
	    read(target->signals, &(struct signalfd_siginfo){0}, sizeof(struct signalfd_siginfo)) > 0)
		return false;
	return !has_ended && clock_now() < target->deadline &&
	       (target->ending >= 0 || kill(target->pid, 0) == 0 || errno != ESRCH);
}

void target_close(struct target *target)
{
	if (target->ending >= 0)
		close(target->ending);
	if (target->signals >= 0)
		close(target->signals);
}
