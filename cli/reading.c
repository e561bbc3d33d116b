#include "cli/reading.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "cli/commands.h"

#define MONO_DEFAULT_LOG "output.mlpd"

bool reading_parse_states(const char *text, struct filter *filter)
{
	static const struct {
		const char *name;
		unsigned states;
	} names[] = {
	    {"running", 1 << STATE_RUNNING},
	    {"runnable", 1 << STATE_RUNNABLE},
	    {"blocked", 1 << STATE_BLOCKED},
	    {"on-cpu", 1 << STATE_RUNNING},
	    {"off-cpu", 1 << STATE_RUNNABLE | 1 << STATE_BLOCKED},
	};
	filter->states = 0;
	for (const char *item = text;; item++) {
		size_t length = strcspn(item, ","), i = 0;
		while (i < COUNT_OF(names) &&
		       (strlen(names[i].name) != length || strncmp(item, names[i].name, length) != 0))
			i++;
		if (i == COUNT_OF(names)) {
			say("'%s' is no value for --state; use running, runnable, blocked, on-cpu or off-cpu", text);
			return false;
		}
		filter->states |= names[i].states;
		item += length;
		if (!*item)
			return true;
	}
}

const char *reading_log_path(const struct arguments *arguments)
{
	if (arguments->count - optind > 1) {
		say("'sonde %s' reads one log, but was given '%s' too", arguments->values[0],
		    arguments->values[optind + 1]);
		return NULL;
	}
	if (optind < arguments->count)
		return arguments->values[optind];
	return access(DEFAULT_LOG, F_OK) && !access(MONO_DEFAULT_LOG, F_OK) ? MONO_DEFAULT_LOG : DEFAULT_LOG;
}

struct profile *reading_open(const char *path, const struct filter *filter)
{
	struct error error;
	char loss[256];
	struct profile *profile = profile_read(path, &error);
	if (!profile) {
		say("%s", error.text);
	} else if (profile->mode != MODE_WALL && !(filter->states & 1 << STATE_RUNNING)) {
		say("'%s' has only time on the CPU; record with --wall, or sample-real, to see the rest", path);
		profile_free(profile);
		profile = NULL;
	} else if (profile_describe_loss(profile, loss, sizeof loss)) {
		say("warning: %s", loss);
	}
	return profile;
}

int reading_close_output(FILE *out, const char *name)
{
	bool failed = ferror(out);
	if (!fclose(out) && !failed)
		return 0;
	say("cannot write to %s: %s; free some space or write elsewhere", name, strerror(errno));
	return EXIT_ERROR;
}
