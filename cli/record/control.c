// The FIFO through which a script pauses and resumes a recording.
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/record/recording.h"

bool control_open(struct control *control)
{
	struct stat status;
	if (!control->path)
		return true;
	control->has_created = mkfifo(control->path, S_IRUSR | S_IWUSR) == 0;
	if (stat(control->path, &status) == 0 && !S_ISFIFO(status.st_mode)) {
		say("'%s' is not a FIFO; name a new file with --control, or make it with mkfifo", control->path);
		return false;
	}
	// As a writer too, so that it does not end when a script closes it.
	control->fifo = open(control->path, O_RDWR | O_NONBLOCK | O_CLOEXEC);
	if (control->fifo < 0)
		say("cannot open the FIFO '%s': %s; name another with --control", control->path, strerror(errno));
	return control->fifo >= 0;
}

// `enable` and `disable` are perf's words.
static void obey(const char *command, struct collector *collector)
{
	if (strcmp(command, "pause") == 0 || strcmp(command, "disable") == 0)
		collector_set_paused(collector, true);
	else if (strcmp(command, "resume") == 0 || strcmp(command, "enable") == 0)
		collector_set_paused(collector, false);
	else if (strcmp(command, "next-run") == 0)
		collector_begin_run(collector);
	else
		say("unknown command '%s' in the control FIFO; use pause, resume or next-run", command);
}

void control_serve(struct control *control, struct collector *collector)
{
	char bytes[4096];
	ssize_t count = control->fifo < 0 ? 0 : read(control->fifo, bytes, sizeof bytes);
	// A short write arrives whole, so the end of what has come ends a command as a newline would.
	for (ssize_t i = 0; i < count + (count > 0 && count < (ssize_t)sizeof bytes) && collector; i++) {
		if (i < count && (unsigned char)bytes[i] > ' ') {
			control->line[control->length] = bytes[i];
			control->length += control->length + 1 < sizeof control->line;
		} else if (control->length) {
			control->line[control->length] = 0;
			control->length = 0;
			obey(control->line, collector);
		}
	}
}

void control_close(struct control *control)
{
	if (control->has_created)
		unlink(control->path);
	if (control->fifo >= 0)
		close(control->fifo);
}
