#include <errno.h>
#include <signal.h>
#include <sys/wait.h>

#include "base/system/clock.h"
#include "base/system/proc.h"
#include "cli/common/child.h"
#include "cli/common/target.h"
#include "cli/stat/measurement.h"

static int count_thread(struct measurement *measurement, int tid, bool from_exec)
{
	int failure = 0;
	array_each (counted, &measurement->events)
		failure = failure ? failure : counter_add_thread(&counted->counter, tid, from_exec);
	return failure;
}

static void close_counters(struct measurement *measurement)
{
	array_each (counted, &measurement->events)
		counter_close(&counted->counter);
}

static bool give_up(struct measurement *measurement, int failure, int pid)
{
	struct error error;
	event_target_fail(failure, &error);
	close_counters(measurement);
	return complain("cannot count in process %d: %s", pid, error.text);
}

static void end_run(struct measurement *measurement, uint64_t start)
{
	array_push(&measurement->elapsed, (double)(clock_now() - start));
	array_each (counted, &measurement->events) {
		struct count count = counter_read(&counted->counter);
		array_push(&counted->values, count.value);
		if (count.running_share < counted->least_running_share)
			counted->least_running_share = count.running_share;
	}
	close_counters(measurement);
}

static volatile sig_atomic_t running_command, has_had_signal;
static sigset_t inherited_mask;

// One from the terminal has reached the command too.
static void pass_on(int signal, siginfo_t *info, UNUSED void *context)
{
	has_had_signal = true;
	if (running_command && info->si_code != SI_KERNEL)
		kill(running_command, signal);
}

static void handle_unless_ignored(const struct sigaction *action)
{
	sigset_t ending = ending_signals();
	struct sigaction before;
	for (int number = 1; number < NSIG; number++)
		if (sigismember(&ending, number) == 1 && sigaction(number, NULL, &before) == 0 &&
		    before.sa_handler != SIG_IGN)
			sigaction(number, action, NULL);
}

// While no command runs, signals stay pending for the next one.
static void hold_signals(void)
{
	static bool knows_mask;
	sigset_t ending = ending_signals();
	sigprocmask(SIG_BLOCK, &ending, knows_mask ? NULL : &inherited_mask);
	knows_mask = true;
	running_command = 0;
}

static void pass_signals_to(int pid)
{
	running_command = pid;
	handle_unless_ignored(&(struct sigaction){.sa_sigaction = pass_on, .sa_flags = SA_SIGINFO | SA_RESTART});
	sigprocmask(SIG_SETMASK, &inherited_mask, NULL);
}

static void restore_signals(UNUSED const void *context)
{
	handle_unless_ignored(&(struct sigaction){.sa_handler = SIG_DFL});
	sigprocmask(SIG_SETMASK, &inherited_mask, NULL);
}

bool measure_command(struct measurement *measurement, char **command)
{
	struct child child = {.command = command, .prepare = restore_signals};
	hold_signals();
	signal(SIGCHLD, SIG_DFL);
	if (child_fork(&child))
		return false;
	int status = 0, failure = count_thread(measurement, child.pid, true);
	if (failure) {
		child_cancel(&child);
		return give_up(measurement, failure, child.pid);
	}
	pass_signals_to(child.pid);
	uint64_t start = clock_now();
	bool has_run = child_release(&child) == 0 && waitpid(child.pid, &status, 0) > 0;
	hold_signals();
	if (!has_run) {
		close_counters(measurement);
		return false;
	}
	end_run(measurement, start);
	measurement->is_interrupted = has_had_signal;
	measurement->exit_status = WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
	return true;
}

// A thread that begins meanwhile may or may not have inherited the counters, so then this starts afresh.
static int count_all_threads(struct measurement *measurement, int pid)
{
	enum { MOST_TRIES = 20 };
	int failure = 0;
	bool has_new_thread = true;
	for (int tries = 0; tries < MOST_TRIES && has_new_thread && !failure; tries++) {
		struct map before = {0}, after = {0};
		close_counters(measurement);
		failure = list_threads(pid, 0, &before) ? 0 : ESRCH;
		map_each (thread, &before) {
			failure = failure ? failure : count_thread(measurement, (int)thread->key, false);
			failure = failure == ESRCH ? 0 : failure;
		}
		list_threads(pid, 0, &after);
		has_new_thread = false;
		map_each (thread, &after)
			has_new_thread |= !map_get(&before, thread->key, 0);
		map_free(&before);
		map_free(&after);
	}
	if (has_new_thread && !failure)
		say("warning: threads kept starting while sonde attached, so a few may not be counted");
	return failure;
}

bool measure_process(struct measurement *measurement, int pid, uint64_t duration)
{
	struct target target;
	if (!target_open(&target, &pid, 1))
		return false;
	raise_descriptor_limit();
	replace_string(&measurement->command, target.command);
	int failure = count_all_threads(measurement, pid);
	uint64_t start = clock_now();
	if (duration)
		target.deadline = start + duration;
	else if (!failure)
		say("counting in process %d until it ends; Ctrl-C stops sooner", pid);
	while (!failure && target_wait(&target, UINT64_MAX))
		;
	target_close(&target);
	if (failure)
		return give_up(measurement, failure, pid);
	end_run(measurement, start);
	return true;
}
