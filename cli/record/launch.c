// Starts the program with the agent preloaded, and otherwise as sonde itself was started.
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/text.h"
#include "cli/record/recording.h"
#include "sampler/link.h"
#include "sampler/program_kind.h"

static char *find_agent(void)
{
	char self[PATH_MAX] = "";
	if (readlink("/proc/self/exe", self, sizeof self - 1) < 0) {
		say("cannot read /proc/self/exe: %s; sonde needs /proc to be mounted", strerror(errno));
		return NULL;
	}
	char *expected = must_format("%.*s" SONDE_LIBRARIES_FROM_BIN "/" LINK_AGENT_FILE,
	                             (int)(text_file_name(self) - self), self);
	char *path = realpath(expected, NULL);
	if (!path || access(path, R_OK)) {
		say("cannot read '%s': %s; install sonde's bin and lib folders together", expected, strerror(errno));
	} else if (strchr(path, ':')) {
		say("the loader cannot preload '%s' because of the colon; install sonde under another path", path);
	} else {
		free(expected);
		return path;
	}
	free(expected);
	free(path);
	return NULL;
}

static int explain_failure(const char *name, int cause)
{
	if (cause == ENOENT && access(name, F_OK) == 0 && !strchr(name, '/'))
		say("cannot run '%s': it is not in PATH; did you mean './%s'?", name, name);
	else if (cause == ENOENT && access(name, F_OK) == 0)
		say("cannot run '%s': its interpreter was not found; check its first line, or its dynamic loader",
		    name);
	else if (cause == ENOENT)
		say("cannot run '%s': no such program; check its name and PATH", name);
	else if (cause == EACCES && text_ends_with(name, ".exe"))
		say("cannot run '%s': %s; did you mean 'mono %s'?", name, strerror(cause), name);
	else
		say("cannot run '%s': %s; check that it is an executable file", name, strerror(cause));
	return cause == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN;
}

int launch_prepare(struct recording *recording)
{
	// Where the search fails, exec will tell the exact cause.
	if (!program_find(recording->command[0], recording->program, sizeof recording->program))
		snprintf(recording->program, sizeof recording->program, "%s", recording->command[0]);
	recording->agent = find_agent();
	return recording->agent ? 0 : EXIT_OWN_FAILURE;
}

static void prepend(const char *variable, const char *item)
{
	const char *rest = getenv(variable);
	char *value = rest && *rest ? must_format("%s:%s", item, rest) : must_strdup(item);
	setenv(variable, value, true);
	free(value);
}

static void set_environment(const struct recording *recording, const char *link_variable)
{
	const char *agent = recording->agent;
	enum program_kind kind = program_kind_of(recording->program);
	if (kind == PROGRAM_FOREIGN)
		return;
	if (kind == PROGRAM_ASAN)
		prepend(ASAN_VARIABLE, ASAN_BEHIND_PRELOAD);
	// LD_PRELOAD splits at spaces, but the search path does not.
	if (strchr(agent, ' ')) {
		char *folder = must_strndup(agent, (size_t)(text_file_name(agent) - agent - 1));
		prepend("LD_LIBRARY_PATH", folder);
		free(folder);
		agent = LINK_AGENT_FILE;
	}
	prepend("LD_PRELOAD", agent);
	setenv(LINK_VARIABLE, link_variable, true);
}

static void restore_signals(const struct recording *recording)
{
	for (int number = 1; number < NSIG; number++)
		signal(number, sigismember(&recording->inherited_ignored, number) == 1 ? SIG_IGN : SIG_DFL);
	sigprocmask(SIG_SETMASK, &recording->inherited_mask, NULL);
}

int launch(const struct recording *recording, const char *link_variable, int *pid)
{
	int report[2], cause = 0;
	if (pipe2(report, O_CLOEXEC) || (*pid = fork()) < 0) {
		say("cannot start a process: %s; check ulimit -u and ulimit -n", strerror(errno));
		return EXIT_OWN_FAILURE;
	}
	if (*pid == 0) {
		set_environment(recording, link_variable);
		restore_signals(recording);
		execvp(recording->command[0], recording->command);
		cause = errno;
		_exit(write(report[1], &cause, sizeof cause) < 0);
	}
	close(report[1]);
	bool failed = TEMP_FAILURE_RETRY(read(report[0], &cause, sizeof cause)) > 0;
	close(report[0]);
	if (!failed)
		return 0;
	waitpid(*pid, NULL, 0);
	return explain_failure(recording->command[0], cause);
}
