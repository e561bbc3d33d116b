// Begins a new log at each interval, hands the finished ones to the pusher, and deletes the oldest.
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/files.h"
#include "base/text.h"
#include "cli/record/recording.h"

#define INTERVAL_FOR_PUSH (15 * SECOND)
#define LONGEST_WAIT_FOR_NAMES (5 * SECOND)
#define PATIENCE_AT_END (5 * SECOND)
enum { KEPT_FOR_PUSH = 8 };

int rotation_stem_length(const char *name)
{
	return (int)(strlen(name) - (text_ends_with(name, ".sonde") ? strlen(".sonde") : 0));
}

// In UTC, so that names sort by time all year.
static char *name_for_now(const char *typed)
{
	struct timespec now = ns_to_timespec(clock_read(CLOCK_REALTIME));
	struct tm parts;
	char date[32];
	strftime(date, sizeof date, "%Y%m%d-%H%M%S", gmtime_r(&now.tv_sec, &parts));
	return must_format("%.*s-%s.%03ld.sonde", rotation_stem_length(typed), typed, date,
	                   now.tv_nsec / (long)MILLISECOND);
}

const char *rotation_begin(struct recording *recording)
{
	struct rotation *rotation = &recording->rotation;
	if (recording->push.url) {
		char name[32];
		read_small_file(name, sizeof name, "/proc/%d/comm", recording->pid);
		rotation->pusher =
		    pusher_create(&recording->push, recording->pid ? name : text_file_name(recording->command[0]));
		if (!rotation->pusher)
			return NULL;
		rotation->interval = rotation->interval ? rotation->interval : INTERVAL_FOR_PUSH;
		rotation->kept = rotation->kept ? rotation->kept : KEPT_FOR_PUSH;
	}
	if (!rotation->interval)
		return recording->log_name;
	rotation->due = clock_now() + rotation->interval;
	return rotation->present = name_for_now(recording->log_name);
}

// Only its own are ever deleted.
static void retire_present(struct rotation *rotation)
{
	rotation->written++;
	if (rotation->pusher)
		pusher_add(rotation->pusher, rotation->present);
	if (!rotation->kept)
		return;
	array_push(&rotation->finished, must_strdup(rotation->present));
	if (rotation->finished.count <= rotation->kept)
		return;
	char **names = rotation->finished.items;
	unlink(names[0]);
	free(names[0]);
	memmove(names, names + 1, --rotation->finished.count * sizeof *names);
}

uint64_t rotation_step(struct recording *recording, struct collector *collector)
{
	struct rotation *rotation = &recording->rotation;
	uint64_t now = clock_now();
	if (!rotation->interval || now < rotation->due)
		return rotation->interval ? rotation->due : UINT64_MAX;
	if (!collector_has_all_names(collector) &&
	    now < rotation->due + min_u64(rotation->interval / 2, LONGEST_WAIT_FOR_NAMES))
		return now;
	rotation->due += ((now - rotation->due) / rotation->interval + 1) * rotation->interval;
	struct error error;
	char *name = name_for_now(recording->log_name);
	struct output *output = output_to_file(name, &error);
	if (!output) {
		say("cannot begin '%s': %s; '%s' goes on until the next try", name, error.text, rotation->present);
		free(name);
		return rotation->due;
	}
	int failure = collector_rotate(collector, output);
	if (failure)
		say("'%s' is incomplete: %s; what was written can be read", rotation->present, strerror(failure));
	retire_present(rotation);
	free(rotation->present);
	rotation->present = name;
	return rotation->due;
}

void rotation_end(struct recording *recording)
{
	struct rotation *rotation = &recording->rotation;
	if (!rotation->interval)
		return;
	retire_present(rotation);
	array_each (name, &rotation->finished)
		free(*name);
	array_free(&rotation->finished);
	if (!rotation->pusher)
		return;
	pusher_hurry(rotation->pusher);
	for (uint64_t end = clock_now() + PATIENCE_AT_END;
	     !pusher_wait(rotation->pusher, clock_now() + SECOND / 10) && clock_now() < end &&
	     recording_may_linger(recording);)
		;
	pusher_finish(rotation->pusher);
}
