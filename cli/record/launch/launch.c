// Starts the program under its engine, and otherwise as sonde itself was started.
#include <errno.h>
#include <stdio.h>
#include <unistd.h>

#include "base/text.h"
#include "cli/common/installation.h"
#include "cli/record/recording.h"
#include "sampler/protocol/link.h"
#include "sampler/protocol/program_kind.h"

struct preparation {
	const struct recording *recording;
	const char *link_variable; // NULL for no agent
	bool has_ring;
};

static char *find_agent(const struct options *options)
{
	char *path = installed_library(options->heap_interval ? LINK_HEAP_PREFIX LINK_AGENT_FILE : LINK_AGENT_FILE);
	if (access(path, R_OK))
		say("cannot read '%s': %s; install sonde's bin and lib folders together, and mount /proc", path,
		    strerror(errno));
	else if (strchr(path, ':'))
		say("the loader cannot preload '%s' because of the colon; install sonde under another path", path);
	else
		return path;
	free(path);
	return NULL;
}

int launch_prepare(struct recording *recording)
{
	// Where the search fails, exec will tell the exact cause.
	if (!program_find(recording->command[0], recording->program, sizeof recording->program))
		snprintf(recording->program, sizeof recording->program, "%s", recording->command[0]);
	recording->inherited_environment = environ;
	recording->agent = find_agent(&recording->options);
	return recording->agent ? 0 : EXIT_OWN_FAILURE;
}

static void prepend(const char *variable, const char *item)
{
	const char *rest = getenv(variable);
	char *value = rest && *rest ? must_format("%s:%s", item, rest) : must_strdup(item);
	setenv(variable, value, true);
	free(value);
}

// The path of the agent that a program of this kind is to load, or NULL for none.
static char *agent_for(const struct preparation *preparation, enum program_kind kind)
{
	const char *usual = preparation->recording->agent;
	if (kind != PROGRAM_MUSL || preparation->has_ring)
		return program_refuses_agent(kind) ? NULL : must_strdup(usual);
	char *path =
	    must_format("%.*s" LINK_MUSL_AGENT_FILE, (int)(strlen(usual) - strlen(LINK_AGENT_FILE)), usual);
	if (access(path, R_OK) == 0)
		return path;
	free(path);
	return NULL;
}

// Two builds of the agent would both start, as when `sonde record --heap` runs under `sonde record`.
static void remove_outer_agent(void)
{
	char *rest = getenv("LD_PRELOAD");
	for (size_t length; rest && *rest; rest += length + (rest[length] != 0)) {
		length = strcspn(rest, ": ");
		if (memmem(rest, length, LINK_AGENT_FILE, strlen(LINK_AGENT_FILE)))
			memset(rest, ' ', length);
	}
}

static void set_environment(const struct preparation *preparation)
{
	enum program_kind kind = program_kind_of(preparation->recording->program);
	char *agent = agent_for(preparation, kind);
	if (!agent)
		return;
	if (kind == PROGRAM_ASAN)
		prepend(ASAN_VARIABLE, ASAN_BEHIND_PRELOAD);
	// LD_PRELOAD splits at spaces, but the search path does not.
	if (strchr(agent, ' ')) {
		char *folder = must_strndup(agent, (size_t)(text_file_name(agent) - agent - 1));
		prepend("LD_LIBRARY_PATH", folder);
		free(folder);
	}
	remove_outer_agent();
	prepend("LD_PRELOAD", strchr(agent, ' ') ? text_file_name(agent) : agent);
	setenv(LINK_VARIABLE, preparation->link_variable, true);
	free(agent);
}

static void restore_signals(const struct recording *recording)
{
	for (int number = 1; number < NSIG; number++)
		signal(number, sigismember(&recording->inherited_ignored, number) == 1 ? SIG_IGN : SIG_DFL);
	sigprocmask(SIG_SETMASK, &recording->inherited_mask, NULL);
}

static void prepare(const void *context)
{
	const struct preparation *preparation = context;
	inherited_descriptors_close_others();
	environ = preparation->recording->inherited_environment;
	if (preparation->link_variable)
		set_environment(preparation);
	restore_signals(preparation->recording);
}

int launch(const struct recording *recording, const struct engine *engine, const char *link_variable, int *pid)
{
	struct error error;
	struct child child = {.command = recording->command,
	                      .prepare = prepare,
	                      .context = &(struct preparation){recording, link_variable, engine->ring != NULL}};
	int failure = child_fork(&child);
	if (failure)
		return failure;
	*pid = child.pid;
	raise_descriptor_limit();
	if (engine->uses_agent || ring_follow(engine->ring, child.pid, true, &error))
		return child_release(&child);
	say("cannot use the ring engine: %s", error.text);
	child_cancel(&child);
	return EXIT_OWN_FAILURE;
}
