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

bool is_process(int pid)
{
	int process = (int)process_status_number(pid, "\nTgid:");
	if (!process)
		return complain("there is no process %d; check the pid, as with 'pgrep -a NAME'", pid);
	if (process != pid)
		return complain("%d is a thread; give its process, with -p %d", pid, process);
	return true;
}

bool target_open(struct target *target, const int *pids, size_t count)
{
	for (size_t i = 0; i < count; i++)
		if (!is_process(pids[i]))
			return false;
	sigset_t stopping;
	sigemptyset(&stopping);
	sigaddset(&stopping, SIGINT);
	sigaddset(&stopping, SIGTERM);
	sigaddset(&stopping, SIGHUP);
	sigprocmask(SIG_BLOCK, &stopping, NULL);
	*target = (struct target){.signals = signalfd(-1, &stopping, SFD_CLOEXEC), .deadline = UINT64_MAX};
	for (size_t i = 0; i < count; i++)
		array_push(&target->living, {pids[i], (int)syscall(SYS_pidfd_open, pids[i], 0)});
	if (count)
		read_command_line(pids[0], target->command, sizeof target->command);
	return true;
}

// The order in which they end does not matter, so only the last is watched.
bool target_wait(struct target *target, uint64_t until)
{
	struct watched_process last =
	    target->living.count ? target->living.items[target->living.count - 1] : (struct watched_process){0, -1};
	struct pollfd descriptors[] = {{last.ending, POLLIN, 0}, {target->signals, POLLIN, 0}};
	struct timespec timeout =
	    ns_to_timespec(min_u64(saturating_sub(min_u64(until, target->deadline), clock_now()), POLL_INTERVAL));
	ppoll(descriptors, COUNT_OF(descriptors), &timeout, NULL);
	// Then a pending one is a second interruption.
	if (descriptors[1].revents &&
	    read(target->signals, &(struct signalfd_siginfo){0}, sizeof(struct signalfd_siginfo)) > 0)
		return false;
	if (last.ending >= 0 ? descriptors[0].revents : last.pid && kill(last.pid, 0) && errno == ESRCH) {
		if (last.ending >= 0)
			close(last.ending);
		if (!--target->living.count)
			return false;
	}
	return clock_now() < target->deadline;
}

void target_close(struct target *target)
{
	array_each (process, &target->living)
		if (process->ending >= 0)
			close(process->ending);
	array_free(&target->living);
	if (target->signals >= 0)
		close(target->signals);
}
