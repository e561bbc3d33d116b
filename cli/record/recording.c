// The beginning and the end of a recording, whether sonde starts the program or attaches to it.
#include "cli/record/recording.h"

#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#include "base/system/clock.h"
#include "base/system/proc.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/record/status_line.h"
#include "report/text/format.h"

static const struct recording *current;

bool recording_may_linger(const struct recording *recording)
{
	sigset_t pending;
	if (!recording->progress)
		return sigpending(&pending) || !(sigismember(&pending, SIGINT) || sigismember(&pending, SIGTERM));
	recording->progress->heartbeat = clock_now();
	return !recording->progress->is_impatient;
}

static bool keeps_waiting(const char *path, uint64_t waited)
{
	static uint64_t next_word = SECOND / 2;
	if (current->is_for_top)
		return false;
	if (waited >= next_word) {
		say("reading the symbols of %s (%.0f s so far); Ctrl-C goes on without them", text_file_name(path),
		    (double)waited / SECOND);
		next_word = 2 * waited + SECOND;
	}
	return recording_may_linger(current);
}

bool recording_open(struct recording *recording, struct log_file *log)
{
	const char *name = rotation_begin(recording);
	if (!name || !log_file_create(log, name))
		return false;
	if (control_open(&recording->control))
		return true;
	log_file_abandon(log);
	return false;
}

uint64_t recording_step(struct recording *recording, struct collector *collector)
{
	control_serve(&recording->control, collector);
	uint64_t due = collector_step(collector);
	return min_u64(due, rotation_step(recording, collector));
}

// It keeps no pipe open, and holds no lock.
static int reopen_as_handle(const struct output *output)
{
	char link[48];
	snprintf(link, sizeof link, "/proc/self/fd/%d", output_descriptor(output));
	return open(link, O_PATH | O_CLOEXEC);
}

struct collector *recording_collector(struct recording *recording, const struct engine *engine,
                                      struct output *output, const char *command, int pid)
{
	const struct options *options = &recording->options;
	// Its default is a minute and a half for each file that a silent server is asked for.
	setenv("DEBUGINFOD_TIMEOUT", "10", false);
	current = recording;
	recording->log_descriptor =
	    recording->rotation.interval || recording->is_for_top ? -1 : reopen_as_handle(output);
	recording->option_text =
	    must_format("sonde:sample%s=%" PRIu64, options->mode == MODE_WALL ? "-real" : "", options->frequency);
	struct collector *collector = collector_create(&(struct collector_setup){
	    .options = options,
	    .output = output,
	    .dialect = log_dialect_of(recording->log_name, DIALECT_SONDE),
	    .pid = pid,
	    .command = command,
	    .engine = engine->description,
	    .option_text = recording->option_text,
	    .ring = engine->ring,
	    .why_no_ring = engine->why_no_ring,
	    .scope = recording->scope,
	    .keeps_waiting = keeps_waiting,
	    .heartbeat = recording->progress ? &recording->progress->heartbeat : NULL,
	    .is_watched = recording->is_for_top,
	    .rotates = recording->rotation.interval,
	    .may_be_brief = !recording->rotation.interval && !recording->is_for_top && recording->runs == 1});
	collector_set_paused(collector, recording->starts_paused);
	return collector;
}

static void tell_result(const struct recording *recording, const struct collector_result *result,
                        const char *log_name)
{
	if (result->failure) {
		say("'%s' is incomplete: %s; the program was not affected, and what was written can be read",
		    recording->rotation.present ? recording->rotation.present : log_name, strerror(result->failure));
		return;
	}
	if (result->dropped)
		say("warning: %s samples were dropped because the collector fell behind; lower -F, or raise -c or "
		    "--max-samples",
		    format_count(result->dropped).text);
	if (result->unsampled_processes)
		say("warning: %s process%s could not be sampled; the report says why",
		    format_count(result->unsampled_processes).text, result->unsampled_processes == 1 ? "" : "es");
	if (recording->starts_paused && !result->samples)
		say("warning: the recording stayed paused; have the program call sonde_resume(), or use --control");
	if (recording->rotation.interval) {
		int stem = rotation_stem_length(log_name);
		say("wrote %s sample%s of %s to %s log%s; see what is kept with 'sonde report %.*s-*.sonde'",
		    format_count(result->samples).text, plural(result->samples), format_time(result->duration).text,
		    format_count(recording->rotation.written).text, plural(recording->rotation.written), stem,
		    log_name);
		return;
	}
	bool is_default = strcmp(log_name, DEFAULT_LOG) == 0;
	say("wrote %s sample%s of %s to %s; see them with 'sonde report%s%s'", format_count(result->samples).text,
	    plural(result->samples), format_time(result->duration).text, log_name, is_default ? "" : " ",
	    is_default ? "" : log_name);
}

// A process that hangs has nothing to show in a profile of CPU time.
static void tell_if_idle(const struct recording *recording, const struct collector_result *result)
{
	const struct scope *scope = &recording->scope;
	if (!scope->pids.count || recording->options.mode != MODE_CPU || recording->starts_paused ||
	    result->failure || result->cpu_used >= result->duration / 100)
		return;
	int pid = scope->pids.items[0];
	if (process_has_memory(living_thread(pid)))
		say("%s used %s CPU; 'sonde stack -p %d' shows where it waits now, and 'sonde record --wall' for how "
		    "long",
		    scope->pids.count == 1 ? "the process" : "the processes", result->cpu_used ? "next to no" : "no",
		    pid);
}

bool recording_finish(struct recording *recording, struct collector *collector, uint64_t cpu_of_ended)
{
	status_line_remove(false);
	struct collector_result result = collector_finish(collector, cpu_of_ended);
	rotation_end(recording);
	char *name = log_file_present_name(recording->log_descriptor, recording->log_name);
	if (!recording->is_for_top) {
		tell_result(recording, &result, name);
		tell_if_idle(recording, &result);
	}
	free(name);
	if (recording->log_descriptor >= 0)
		close(recording->log_descriptor);
	free(recording->option_text);
	return !result.failure;
}
