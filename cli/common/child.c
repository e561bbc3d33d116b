#include "cli/common/child.h"

#include <errno.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/containers/bytes.h"
#include "base/error.h"
#include "base/text.h"

static struct rlimit inherited_limit; // on descriptors, once it has been raised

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

// The gate carries the signal to start to the child, and the cause of a failed exec back to the parent.
static _Noreturn void run_when_released(const struct child *child, int gate)
{
	char go;
	if (TEMP_FAILURE_RETRY(read(gate, &go, sizeof go)) <= 0)
		_exit(EXIT_OWN_FAILURE);
	if (inherited_limit.rlim_max)
		setrlimit(RLIMIT_NOFILE, &inherited_limit);
	child->prepare(child->context);
	execvp(child->command[0], child->command);
	int cause = errno;
	_exit(write(gate, &cause, sizeof cause) < 0);
}

sigset_t ending_signals(void)
{
	static const int numbers[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM};
	sigset_t set;
	sigemptyset(&set);
	for (size_t i = 0; i < COUNT_OF(numbers); i++)
		sigaddset(&set, numbers[i]);
	return set;
}

// A signal to the group misses a child that does not exist yet. If it did reach the child, the two merge, as
// the child has it blocked.
static int fork_with_pending_signals(void)
{
	sigset_t ending = ending_signals(), before, pending;
	sigprocmask(SIG_BLOCK, &ending, &before);
	int pid = fork();
	if (pid == 0)
		return 0;
	sigpending(&pending);
	for (int number = 1; pid > 0 && number < NSIG; number++)
		if (sigismember(&ending, number) == 1 && sigismember(&pending, number) == 1)
			kill(pid, number);
	sigprocmask(SIG_SETMASK, &before, NULL);
	return pid;
}

int child_fork(struct child *child)
{
	int ends[2];
	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) ||
	    (child->pid = fork_with_pending_signals()) < 0) {
		say("cannot start a process: %s; check ulimit -u and ulimit -n", strerror(errno));
		return EXIT_OWN_FAILURE;
	}
	close(ends[child->pid != 0]);
	if (child->pid == 0)
		run_when_released(child, ends[1]);
	child->gate = ends[0];
	return 0;
}

int child_release(struct child *child)
{
	int cause = 0;
	send(child->gate, "", 1, MSG_NOSIGNAL);
	if (TEMP_FAILURE_RETRY(read(child->gate, &cause, sizeof cause)) <= 0) {
		close(child->gate);
		return 0;
	}
	child_cancel(child);
	return explain_failure(child->command[0], cause);
}

void child_cancel(struct child *child)
{
	close(child->gate);
	waitpid(child->pid, NULL, 0);
}

char *quote_command(char *const *words)
{
	enum { LONGEST = 1000 };
	bytes_t text = {0};
	for (char *const *word = words; *word && text.count < LONGEST; word++) {
		bool is_plain = **word && !(*word)[strcspn(*word, " \t\n'\"\\$&|;<>()*?[]#~`")];
		const char *quote = is_plain ? "" : strchr(*word, '\'') ? "\"" : "'";
		char *piece = must_format("%s%s%.*s%s", word == words ? "" : " ", quote, LONGEST, *word, quote);
		bytes_append(&text, piece, strlen(piece));
		free(piece);
	}
	bytes_byte(&text, 0);
	return (char *)text.items;
}

void raise_descriptor_limit(void)
{
	if (!inherited_limit.rlim_max && getrlimit(RLIMIT_NOFILE, &inherited_limit) == 0)
		setrlimit(RLIMIT_NOFILE, &(struct rlimit){inherited_limit.rlim_max, inherited_limit.rlim_max});
}
