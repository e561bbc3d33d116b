// `sonde record -p`, which is one process: it has no program to stand in for.
#include <errno.h>

#include "base/system/clock.h"
#include "base/system/files.h"
#include "cli/common/target.h"
#include "cli/record/recording.h"
#include "cli/record/status_line.h"

static void stop_without_status_line(UNUSED int signal)
{
	status_line_remove(false);
	raise(SIGSTOP);
}

static bool start(struct recording *recording, struct engine *engine, struct log_file *log)
{
	struct error error;
	char maps[2];
	if (!engine_choose(recording, engine) || !recording_open(recording, log))
		return false;
	if (engine->ring ? ring_follow(engine->ring, recording->pid, false, &error)
	                 : read_small_file(maps, sizeof maps, "/proc/%d/maps", recording->pid) ||
	                       event_target_fail(EACCES, &error))
		return true;
	say("cannot attach to %d: %s", recording->pid, error.text);
	log_file_abandon(log);
	return false;
}

int attach(struct recording *recording)
{
	struct target target;
	struct engine engine = {0};
	struct log_file log;
	if (!target_open(&target, recording->pid, recording->duration))
		return EXIT_OWN_FAILURE;
	sigaction(SIGTSTP, &(struct sigaction){.sa_handler = stop_without_status_line}, NULL);
	signal(SIGPIPE, SIG_IGN);
	signal(SIGXFSZ, SIG_IGN);
	raise_descriptor_limit();
	bool has_worked = start(recording, &engine, &log);
	if (has_worked) {
		log_file_commit(&log);
		struct collector *collector =
		    recording_collector(recording, &engine, log.output, target.command, target.pid);
		collector_adopt_process(collector, target.pid);
		if (recording->duration)
			target.deadline = clock_now() + recording->duration;
		else if (!recording->is_for_top)
			say("recording process %d until it ends; Ctrl-C stops sooner", target.pid);
		while (target_wait(&target, recording_step(recording, collector)) && !collector_failure(collector))
			status_line_show(collector);
		has_worked = recording_finish(recording, collector, 0);
	}
	control_close(&recording->control);
	engine_free(&engine);
	target_close(&target);
	return has_worked ? 0 : EXIT_OWN_FAILURE;
}
