#include <errno.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/proc.h"
#include "cli/child.h"
#include "cli/stat/measurement.h"
#include "cli/target.h"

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
	say("cannot count in process %d: %s", pid, error.text);
	close_counters(measurement);
	return false;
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

static volatile sig_atomic_t running_command;

// One from the terminal has reached the command too.
static void pass_on(int signal, siginfo_t *info, UNUSED void *context)
{
	if (running_command && info->si_code != SI_KERNEL)
		kill(running_command, signal);
}

// A handler, unlike "ignore", does not outlive exec.
static void outlast_command(void)
{
	static const int signals[] = {SIGINT, SIGQUIT, SIGTERM, SIGHUP};
	struct sigaction action = {.sa_sigaction = pass_on, .sa_flags = SA_SIGINFO | SA_RESTART}, before;
	for (size_t i = 0; i < COUNT_OF(signals); i++)
		if (sigaction(signals[i], NULL, &before) == 0 && before.sa_handler != SIG_IGN)
			sigaction(signals[i], &action, NULL);
	signal(SIGCHLD, SIG_DFL);
}

bool measure_command(struct measurement *measurement, char **command)
{
	struct child child = {.command = command};
	outlast_command();
	if (child_fork(&child))
		return false;
	int status = 0, failure = count_thread(measurement, child.pid, true);
	if (failure) {
		child_cancel(&child);
		return give_up(measurement, failure, child.pid);
	}
	uint64_t start = clock_now();
	running_command = child.pid;
	bool has_run = child_release(&child) == 0 && waitpid(child.pid, &status, 0) > 0;
	running_command = 0;
	if (!has_run) {
		close_counters(measurement);
		return false;
	}
	end_run(measurement, start);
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
	if (!target_open(&target, pid, duration))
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
