// The process that the user started. It passes signals on, and ends as the program did.
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/system/clock.h"
#include "base/system/files.h"
#include "base/system/proc.h"
#include "cli/record/recording.h"
#include "cli/record/status_line.h"

// A signal to a group reaches its members within this.
#define GROUP_DELAY (5 * MILLISECOND)
#define GROUP_MEMORY (100 * MILLISECOND)
#define STALL (2 * SECOND)
#define PATIENCE (10 * SECOND)

struct supervisor {
	const struct recording *recording;
	struct progress *progress;
	int collector; // 0 once it has ended
	int collector_status;
	bool has_told_of_stall;
	bool saw_ctrl_c;
};

// One sent to the whole group, as by Ctrl-C, must not reach the program twice.
static bool program_got_it_too(const struct supervisor *supervisor, const siginfo_t *info)
{
	if (getpgid(supervisor->progress->program) != getpgrp())
		return false;
	if (!supervisor->collector || info->si_signo == SIGTTOU)
		return info->si_code == SI_KERNEL;
	uint64_t since = clock_now() - GROUP_MEMORY;
	bool is_pending = process_has_pending(supervisor->collector, info->si_signo);
	nanosleep(&(struct timespec){.tv_nsec = GROUP_DELAY}, NULL);
	return is_pending || process_has_pending(supervisor->collector, info->si_signo) ||
	       supervisor->progress->signalled[info->si_signo] > since;
}

static bool is_ctrl_c(const siginfo_t *info)
{
	return info->si_signo == SIGINT && info->si_code == SI_KERNEL;
}

static void pass_on(struct supervisor *supervisor, const siginfo_t *info)
{
	struct progress *progress = supervisor->progress;
	int signal = info->si_signo;
	bool is_from_within =
	    info->si_code <= 0 &&
	    (info->si_pid == getpid() || (supervisor->collector && info->si_pid == supervisor->collector));
	if (is_from_within)
		return;
	supervisor->saw_ctrl_c |= is_ctrl_c(info);
	sigset_t ending = ending_signals();
	bool ends_programs = sigismember(&ending, signal) == 1;
	progress->is_interrupted |= ends_programs;
	if (progress->has_ended)
		progress->is_impatient |= ends_programs;
	else if (program_got_it_too(supervisor, info))
		return;
	else if (info->si_code == SI_QUEUE)
		sigqueue(progress->program, signal, info->si_value);
	else
		kill(progress->program, signal);
}

static void reap(struct supervisor *supervisor)
{
	struct progress *progress = supervisor->progress;
	int pid, status;
	// Without the collector, this process is the program's parent, and has to stop with it by itself.
	while ((pid = waitpid(-1, &status, WNOHANG | WUNTRACED)) > 0) {
		if (WIFSTOPPED(status)) {
			if (pid == progress->program)
				raise(SIGSTOP);
		} else if (pid == supervisor->collector) {
			supervisor->collector = 0;
			supervisor->collector_status = status;
			status_line_remove(progress->has_status_line);
			if (progress->program && status)
				say("the collector died (%s); the program is not affected, and '%s' has what was written until "
				    "now",
				    WIFSIGNALED(status) ? strsignal(WTERMSIG(status)) : "out of memory",
				    supervisor->recording->log_name);
		} else if (pid == progress->program) {
			progress->status = status;
			progress->has_ended = true;
		}
	}
	// The collector died between two runs.
	if (pid < 0)
		progress->has_ended = true;
}

static bool program_is_over(const struct progress *progress)
{
	struct task_status status;
	return progress->has_ended ||
	       (read_task_status(progress->program, 0, &status) && status.state == 'Z' && status.threads == 1);
}

// The program must not wait for a collector that is stopped, or stuck on its output.
static void check_collector(struct supervisor *supervisor, uint64_t awake_since)
{
	uint64_t silence = saturating_sub(clock_now(), max_u64(supervisor->progress->heartbeat, awake_since));
	if (!supervisor->collector || !supervisor->progress->program || silence < STALL)
		return;
	if (!supervisor->has_told_of_stall)
		say("the collector has stalled; the program is not affected, but samples may be dropped");
	supervisor->has_told_of_stall = true;
	if (program_is_over(supervisor->progress))
		kill(supervisor->collector,
		     silence < PATIENCE && !supervisor->progress->is_impatient ? SIGCONT : SIGKILL);
}

// The program can start and die of it within one wait that takes only SIGCHLD.
static bool take_unread_ctrl_c(void)
{
	sigset_t wanted;
	siginfo_t info;
	sigemptyset(&wanted);
	sigaddset(&wanted, SIGINT);
	return sigtimedwait(&wanted, &info, &(struct timespec){0}) > 0 && is_ctrl_c(&info);
}

static int end_as_program_did(const struct supervisor *supervisor)
{
	int status = supervisor->progress->status, number = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
	// A shell goes on with its script after Ctrl-C unless the command died of it. Its $? is 130 either way.
	if (number == SIGINT && (supervisor->saw_ctrl_c || take_unread_ctrl_c()) && getsid(0) != getpid()) {
		signal(SIGINT, SIG_DFL);
		raise(SIGINT);
		sigprocmask(SIG_UNBLOCK, &(sigset_t){{1 << (SIGINT - 1)}}, NULL);
	}
	return number ? 128 + number : WEXITSTATUS(status);
}

static int wait_for_end(struct supervisor *supervisor)
{
	struct progress *progress = supervisor->progress;
	uint64_t awake_since = clock_now();
	while (supervisor->collector || (progress->program && !progress->has_ended)) {
		sigset_t wanted;
		siginfo_t info;
		// Other signals stay pending until there is a program to pass them to.
		sigemptyset(&wanted);
		if (progress->program)
			sigfillset(&wanted);
		sigaddset(&wanted, SIGCHLD);
		int signal = sigtimedwait(
		    &wanted, &info,
		    &(struct timespec){.tv_nsec = progress->program ? 500 * MILLISECOND : 2 * MILLISECOND});
		if (signal == SIGCONT || (signal < 0 && errno == EINTR))
			awake_since = clock_now();
		if (signal == SIGCHLD)
			reap(supervisor);
		else if (signal > 0)
			pass_on(supervisor, &info);
		check_collector(supervisor, awake_since);
	}
	if (progress->program)
		return end_as_program_did(supervisor);
	if (WIFEXITED(supervisor->collector_status))
		return WEXITSTATUS(supervisor->collector_status);
	say("the collector died before the program ran (%s); check the sandbox's policy",
	    strsignal(WTERMSIG(supervisor->collector_status)));
	return EXIT_OWN_FAILURE;
}

static void take_signals(struct recording *recording)
{
	sigset_t all;
	sigfillset(&all);
	sigprocmask(SIG_SETMASK, &all, &recording->inherited_mask);
	sigemptyset(&recording->inherited_ignored);
	for (int number = 1; number < NSIG; number++) {
		struct sigaction action;
		if (sigaction(number, NULL, &action) == 0 && action.sa_handler == SIG_IGN)
			sigaddset(&recording->inherited_ignored, number);
	}
	signal(SIGCHLD, SIG_DFL);
}

int supervise(struct recording *recording)
{
	inherited_descriptors_note();
	take_signals(recording);
	prctl(PR_SET_CHILD_SUBREAPER, 1);
	recording->supervisor = getpid();
	recording->progress =
	    mmap(NULL, sizeof *recording->progress, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	int collector = recording->progress == MAP_FAILED ? -1 : fork();
	if (collector < 0) {
		say("cannot start a process: %s; check ulimit -u and ulimit -v", strerror(errno));
		return EXIT_OWN_FAILURE;
	}
	if (collector == 0)
		_exit(collect(recording));
	inherited_descriptors_release();
	return wait_for_end(
	    &(struct supervisor){.recording = recording, .progress = recording->progress, .collector = collector});
}
