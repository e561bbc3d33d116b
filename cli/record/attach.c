// `sonde record` with -p, --cgroup or -a, which is one process: it has no program to stand in for.
#include <errno.h>
#include <unistd.h>

#include "base/system/clock.h"
#include "base/system/files.h"
#include "base/text.h"
#include "cli/common/arguments.h"
#include "cli/common/target.h"
#include "cli/record/recording.h"
#include "cli/record/status_line.h"
#include "pmu/privileges.h"

bool attach_take_pids(struct scope *scope)
{
	// As pidof and pgrep print them, too.
	char *list = must_strdup(optarg), *rest = list;
	bool is_good = optarg[strspn(optarg, ", \n")];
	if (!is_good)
		say("-p was given no pid; check that the program runs, as with 'pgrep -a NAME'");
	for (uint64_t pid; is_good && (optarg = strtok_r(rest, ", \n", &rest));) {
		is_good = arguments_number("-p", 1, INT_MAX, &pid);
		bool is_new = is_good;
		array_each (other, &scope->pids)
			is_new &= *other != (int)pid;
		if (is_new)
			array_push(&scope->pids, (int)pid);
	}
	free(list);
	return is_good;
}

static bool is_cgroup(const char *folder)
{
	char *path = must_format("%s/cgroup.procs", folder);
	bool is_there = access(path, R_OK) == 0;
	free(path);
	return is_there;
}

// /proc/PID/cgroup and systemctl give the path from the root of the hierarchy.
bool attach_take_cgroup(struct scope *scope)
{
	static const char *const roots[] = {"/sys/fs/cgroup/", "/sys/fs/cgroup/unified/",
	                                    "/sys/fs/cgroup/perf_event/"};
	if (scope->cgroup)
		return complain("--cgroup takes one cgroup; name one that holds both");
	const char *path = text_after(optarg, "0::") ? text_after(optarg, "0::") : optarg;
	scope->cgroup = must_strdup(path);
	for (size_t i = 0; i < COUNT_OF(roots) && *path && !is_cgroup(scope->cgroup); i++) {
		free(scope->cgroup);
		scope->cgroup = must_format("%s%s", roots[i], path + (*path == '/'));
	}
	if (*path && is_cgroup(scope->cgroup))
		return true;
	return complain("there is no cgroup '%s'; 'cat /proc/PID/cgroup' shows that of a process", optarg);
}

static void stop_without_status_line(UNUSED int signal)
{
	status_line_remove(false);
	raise(SIGSTOP);
}

// Without the ring, waits can still be seen.
static bool follow_process(struct ring *ring, int pid)
{
	struct error error;
	char maps[2];
	if (ring ? ring_follow(ring, pid, false, &error)
	         : read_small_file(maps, sizeof maps, "/proc/%d/maps", pid) || event_target_fail(EACCES, &error))
		return true;
	return complain("cannot attach to %d: %s", pid, error.text);
}

bool attach_refuse_whole_machine(void)
{
	return complain(
	    "-a needs root, or kernel.perf_event_paranoid 0; run sonde with sudo, or name processes with -p");
}

static bool follow(const struct scope *scope, struct engine *engine)
{
	struct ring *ring = engine->ring;
	array_each (pid, &scope->pids)
		if (!follow_process(ring, *pid))
			return false;
	int failure = scope->pids.count ? 0 : ring ? ring_follow_cpus(ring, scope->cgroup) : EACCES;
	bool is_denied = failure == EACCES || failure == EPERM;
	if (failure && scope->cgroup) {
		char *before = engine->description;
		engine->description =
		    must_format("%s; attached to the processes one by one, which can miss brief ones (%s)", before,
		                is_denied           ? "the cgroup as a whole needs root"
		                : failure == ENOENT ? "the cgroup lacks the perf_event controller"
		                                    : strerror(failure));
		free(before);
	}
	if (!failure || scope->cgroup)
		return true;
	if (!ring)
		return complain(
		    "-a needs perf_event, which this machine's sandbox or kernel refuses; name processes with -p");
	if (is_denied)
		return attach_refuse_whole_machine();
	return complain("cannot sample each CPU: %s; see 'sonde doctor'", strerror(failure));
}

static void warn_of_unreadable_waits(const struct scope *scope)
{
	array_each (pid, &scope->pids) {
		const char *obstacle = blocked_stacks_obstacle(*pid);
		if (obstacle) {
			say("warning: the waits of %d will have no stacks: %s", *pid, obstacle);
			return;
		}
	}
}

static char *describe(const struct scope *scope)
{
	if (scope->pids.count == 1)
		return must_format("process %d until it ends", scope->pids.items[0]);
	if (scope->pids.count)
		return must_format("%zu processes until they end", scope->pids.count);
	return scope->cgroup ? must_format("cgroup %s", scope->cgroup) : must_strdup("the whole machine");
}

static bool record(struct recording *recording, const struct engine *engine, struct target *target,
                   struct output *output)
{
	const struct scope *scope = &recording->scope;
	char *what = describe(scope);
	if (recording->options.mode == MODE_WALL)
		warn_of_unreadable_waits(scope);
	struct collector *collector =
	    recording_collector(recording, engine, output, scope->pids.count ? target->command : what,
	                        scope->pids.count ? scope->pids.items[0] : 0);
	array_each (pid, &scope->pids)
		collector_adopt_process(collector, *pid);
	collector_search(collector);
	if (recording->duration)
		target->deadline = clock_now() + recording->duration;
	else if (!recording->is_for_top)
		say("recording %s; Ctrl-C stops%s", what, scope->pids.count ? " sooner" : "");
	while (target_wait(target, recording_step(recording, collector)) && !collector_failure(collector) &&
	       !(scope->cgroup && access(scope->cgroup, F_OK)))
		status_line_show(collector);
	bool is_whole = recording_finish(recording, collector, 0);
	free(what);
	return is_whole;
}

int attach(struct recording *recording)
{
	struct target target;
	struct engine engine = {0};
	struct log_file log;
	if (!target_open(&target, recording->scope.pids.items, recording->scope.pids.count))
		return EXIT_OWN_FAILURE;
	sigaction(SIGTSTP, &(struct sigaction){.sa_handler = stop_without_status_line}, NULL);
	signal(SIGPIPE, SIG_IGN);
	signal(SIGXFSZ, SIG_IGN);
	raise_descriptor_limit();
	bool has_worked = engine_choose(recording, &engine) && recording_open(recording, &log);
	if (has_worked && follow(&recording->scope, &engine)) {
		log_file_commit(&log);
		has_worked = record(recording, &engine, &target, log.output);
	} else if (has_worked) {
		log_file_abandon(&log);
		has_worked = false;
	}
	control_close(&recording->control);
	engine_free(&engine);
	target_close(&target);
	return has_worked ? 0 : EXIT_OWN_FAILURE;
}
