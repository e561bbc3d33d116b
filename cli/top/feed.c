#include "cli/top/feed.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/system/clock.h"
#include "cli/commands.h"
#include "writer/sonde/format.h"

#define STOP_TIMEOUT (3 * SECOND)

// In a session of its own, the program can neither take the keys nor draw over the screen.
static _Noreturn void run_recording(int log, int messages, char **arguments)
{
	ARRAY(char *) all = {0};
	array_push(&all, (char *)"record");
	array_push(&all, (char *)"-o");
	array_push(&all, must_format("/dev/fd/%d", log));
	for (; *arguments; arguments++)
		array_push(&all, *arguments);
	array_push(&all, NULL);
	setsid();
	prctl(PR_SET_PDEATHSIG, SIGTERM);
	dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
	dup2(messages, STDOUT_FILENO);
	dup2(messages, STDERR_FILENO);
	optind = 0;
	_exit(command_record_for_top((int)all.count - 1, all.items));
}

static void fill(struct feed *feed)
{
	enum { STEP = 64 << 10 };
	bytes_t *buffer = &feed->input.buffer;
	for (ssize_t got = 1; got > 0;) {
		array_reserve(buffer, buffer->count + STEP);
		got = read(feed->log, buffer->items + buffer->count, STEP);
		buffer->count += got > 0 ? (size_t)got : 0;
		feed->is_over |= got == 0;
	}
}

bool feed_start(struct feed *feed, char **arguments)
{
	int ends[2];
	*feed = (struct feed){.log = -1, .messages = memfd_create("messages", MFD_CLOEXEC)};
	builder_init(&feed->builder);
	feed->importer = sonde_importer_create(&feed->builder);
	if (feed->messages < 0 || pipe2(ends, O_CLOEXEC) || (feed->pid = fork()) < 0)
		return complain("cannot start a process: %s; check ulimit -u and ulimit -n", strerror(errno));
	close(ends[feed->pid != 0]);
	if (feed->pid == 0)
		run_recording(ends[1], feed->messages, arguments);
	feed->log = ends[0];
	fcntl(feed->log, F_SETFL, O_NONBLOCK);
	while (!feed->is_over && feed->input.buffer.count < SONDE_FILE_HEADER_SIZE &&
	       poll(&(struct pollfd){feed->log, POLLIN, 0}, 1, -1) > 0)
		fill(feed);
	if (feed->input.buffer.count < SONDE_FILE_HEADER_SIZE)
		return false;
	input_skip(&feed->input, SONDE_FILE_HEADER_SIZE);
	return true;
}

bool feed_read(struct feed *feed)
{
	uint64_t before = feed->builder.profile->duration;
	fill(feed);
	sonde_importer_read(feed->importer, &feed->input);
	feed->is_over |= feed->builder.profile->is_finished;
	return feed->builder.profile->duration > before;
}

// The log has to be read meanwhile, or the recording could not end.
static void end_recording(struct feed *feed)
{
	uint64_t deadline = clock_now() + STOP_TIMEOUT;
	int status = 0;
	bool has_ended = feed->is_over;
	// The whole group, with what the command has started.
	if (!has_ended)
		kill(-feed->pid, SIGTERM);
	while (waitpid(feed->pid, &status, WNOHANG) == 0) {
		if (clock_now() > deadline)
			kill(-feed->pid, SIGKILL);
		fill(feed);
		poll(NULL, 0, 5);
	}
	if (has_ended && feed->builder.profile->is_finished && WIFEXITED(status) && WEXITSTATUS(status))
		dprintf(feed->messages, "sonde: the command ended with status %d\n", WEXITSTATUS(status));
}

void feed_stop(struct feed *feed)
{
	char bytes[4096];
	if (feed->pid > 0)
		end_recording(feed);
	ssize_t got;
	for (off_t at = 0; (got = pread(feed->messages, bytes, sizeof bytes, at)) > 0; at += got)
		fwrite(bytes, (size_t)got, 1, stderr);
	close(feed->messages);
	close(feed->log);
	sonde_importer_free(feed->importer);
	profile_free(builder_finish(&feed->builder));
	input_close(&feed->input);
}
