#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/text.h"
#include "cli/record/recording.h"

static void forget_names(struct log_file *file)
{
	free(file->path);
	free(file->temporary);
	file->path = file->temporary = NULL;
}

bool log_file_create(struct log_file *file, const char *name)
{
	struct error error;
	struct stat status;
	*file = (struct log_file){0};
	bool exists = stat(name, &status) == 0;
	if (!*name || strcmp(name, "-") == 0) {
		fail(&error, "%s", *name ? "stdout belongs to the program" : "the name is empty");
	} else if (exists ? S_ISREG(status.st_mode) && access(name, W_OK) : errno != ENOENT) {
		fail(&error, "%s", strerror(errno));
	} else if ((exists && !S_ISREG(status.st_mode)) || text_starts_with(name, "/dev/fd/") ||
	           text_ends_with(name, "/")) {
		file->output = output_to_file(name, &error);
	} else {
		// Through a symbolic link, it is the target that is replaced.
		file->path = exists ? realpath(name, NULL) : NULL;
		file->path = file->path ? file->path : must_strdup(name);
		int folder = (int)(text_file_name(file->path) - file->path);
		file->temporary = must_format("%.*s.sonde-%d-%" PRIx64, folder, file->path, getpid(), clock_now());
		file->output = output_to_file(file->temporary, &error);
	}
	if (file->output)
		return true;
	say("cannot write the log to '%s': %s; name another file with -o", name, error.text);
	forget_names(file);
	return false;
}

void log_file_commit(struct log_file *file)
{
	struct stat status;
	if (!file->path)
		return;
	char *old = must_format("%s.old", file->path);
	if ((stat(file->path, &status) == 0 && status.st_size && rename(file->path, old)) ||
	    rename(file->temporary, file->path))
		say("cannot replace '%s' and keep it as .old: %s; this log is '%s' instead", file->path,
		    strerror(errno), file->temporary);
	free(old);
	forget_names(file);
}

void log_file_abandon(struct log_file *file)
{
	output_close(file->output);
	if (file->temporary)
		unlink(file->temporary);
	forget_names(file);
}
