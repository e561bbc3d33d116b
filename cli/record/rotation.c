// Begins a new log at each interval, hands the finished ones to the pusher, and deletes the oldest.
#include <ctype.h>
#include <dirent.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/system/clock.h"
#include "base/system/files.h"
#include "base/text.h"
#include "cli/record/recording.h"
#include "writer/sonde/format.h"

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

static bool has_rotated_name(const char *name, const char *stem)
{
	const char *rest = text_starts_with(name, stem) ? name + strlen(stem) : "";
	for (const char *form = "-########-######.###.sonde"; *form; form++, rest++)
		if (*form == '#' ? !isdigit((unsigned char)*rest) : *form != *rest)
			return false;
	return !*rest;
}

static bool is_log(const char *path)
{
	char start[SONDE_FILE_MAGIC_SIZE + 1];
	return read_small_file(start, sizeof start, "%s", path) && strcmp(start, SONDE_FILE_MAGIC) == 0;
}

// Those that this user's recordings have finished under the same name. Their names sort by time.
static void find_earlier_logs(struct rotation *rotation, const char *typed)
{
	int folder_length = (int)(text_file_name(typed) - typed);
	char *folder = must_format("%.*s.", folder_length, typed);
	char *stem = must_strndup(typed + folder_length, (size_t)(rotation_stem_length(typed) - folder_length));
	struct dirent **entries = NULL;
	for (int i = 0, count = scandir(folder, &entries, NULL, alphasort); i < count; free(entries[i++])) {
		struct stat status;
		char *path = must_format("%.*s%s", folder_length, typed, entries[i]->d_name);
		if (has_rotated_name(entries[i]->d_name, stem) && lstat(path, &status) == 0 &&
		    S_ISREG(status.st_mode) && status.st_uid == geteuid() && is_log(path) && !output_is_in_use(path))
			array_push(&rotation->finished, path);
		else
			free(path);
	}
	free(entries);
	free(stem);
	free(folder);
}

static void name_service(const struct recording *recording, char *name, size_t size)
{
	const struct scope *scope = &recording->scope;
	if (scope->pids.count)
		read_small_file(name, size, "/proc/%d/comm", scope->pids.items[0]);
	else if (scope->is_whole_machine)
		gethostname(name, size);
	else
		snprintf(name, size, "%s", text_file_name(scope->cgroup ? scope->cgroup : recording->command[0]));
}

const char *rotation_begin(struct recording *recording)
{
	struct rotation *rotation = &recording->rotation;
	// The number that --push implies deletes nothing from before.
	if (rotation->kept)
		find_earlier_logs(rotation, recording->log_name);
	if (recording->push.url) {
		char name[NAME_MAX];
		name_service(recording, name, sizeof name);
		rotation->pusher = pusher_create(&recording->push, name);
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

static void retire_present(struct rotation *rotation)
{
	rotation->written++;
	if (rotation->pusher)
		pusher_add(rotation->pusher, rotation->present);
	if (!rotation->kept)
		return;
	array_push(&rotation->finished, must_strdup(rotation->present));
	char **names = rotation->finished.items;
	size_t surplus = saturating_sub(rotation->finished.count, rotation->kept);
	for (size_t i = 0; i < surplus; i++) {
		unlink(names[i]);
		free(names[i]);
	}
	memmove(names, names + surplus, (rotation->finished.count -= surplus) * sizeof *names);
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
	output_mark_in_use(output);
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
