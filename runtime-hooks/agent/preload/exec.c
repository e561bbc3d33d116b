// A new program must inherit the signal state that the old one believed in, and no clock. The collector is
// told, so that it can list the program if nothing samples it. All of this may run after vfork, so it writes to
// nothing but its own stack and the channel.
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/cpu/raw_syscall.h"
#include "runtime-hooks/agent/preload/preload.h"

struct launch {
	enum { BY_PATH, BY_SEARCH, BY_FOLDER } lookup;
	const char *name;
	char *const *arguments;
	int folder, flags;
	pid_t *spawned; // not null for posix_spawn
	const posix_spawn_file_actions_t *actions;
	const posix_spawnattr_t *attributes;
};

static int launch_really(const void *context, char *const *environment)
{
	const struct launch *launch = context;
	if (launch->spawned)
		return (launch->lookup == BY_SEARCH ? next()->posix_spawnp : next()->posix_spawn)(
		    launch->spawned, launch->name, launch->actions, launch->attributes, launch->arguments, environment);
	if (launch->lookup == BY_FOLDER)
		return (int)next()->syscall(SYS_execveat, launch->folder, (long)launch->name, (long)launch->arguments,
		                            (long)environment, launch->flags, 0);
	return (launch->lookup == BY_SEARCH ? next()->execvpe : next()->execve)(launch->name, launch->arguments,
	                                                                        environment);
}

// The program's whole path, or "" if there is no such file.
static void locate(const struct launch *launch, char *path, size_t size)
{
	// Leaves room to put the working directory in front.
	char *found = path + size / 2;
	*path = *found = 0;
	if (launch->lookup == BY_FOLDER && launch->folder != AT_FDCWD && *launch->name != '/') {
		char link[32];
		snprintf(link, sizeof link, "/proc/self/fd/%d", launch->folder);
		long length = *launch->name ? -1 : raw_syscall(SYS_readlinkat, AT_FDCWD, link, found, size / 2 - 1);
		found[length < 0 ? 0 : length] = 0;
	} else if (launch->lookup == BY_SEARCH) {
		if (!program_find(launch->name, found, size / 2))
			return;
	} else if (strlen(launch->name) < size / 2) {
		memcpy(found, launch->name, strlen(launch->name) + 1);
	}
	if (raw_syscall(SYS_faccessat, AT_FDCWD, found, F_OK))
		return;
	long length = *found == '/' ? 0 : raw_syscall(SYS_getcwd, path, size / 2);
	if (length > 0)
		path[length - 1] = '/';
	memmove(path + (length > 0 ? length : 0), found, strlen(found) + 1);
}

static int launch_program(const struct launch *launch, char *const *environment)
{
	if (!preload.path || !launch->name)
		return launch_really(launch, environment);
	if (preload.is_sandboxed)
		return environment_launch(PROGRAM_SANDBOXED, environment, launch_really, launch);

	char path[PATH_MAX / 2];
	locate(launch, path, sizeof path);
	enum program_kind kind = environment_effect(*path ? program_kind_of(path) : PROGRAM_UNKNOWN, environment);
	if (*path)
		handover_before_exec(kind);
	bool is_own = preload_owns_process(), replaces_us = is_own && !launch->spawned;
	union notice notice = {.exec = {.time = raw_clock_read(CLOCK_MONOTONIC),
	                                .cpu_time = raw_clock_read(CLOCK_THREAD_CPUTIME_ID),
	                                .pid = is_own ? 0 : (uint32_t)raw_syscall(SYS_getpid),
	                                .kind = kind}};
	if (replaces_us) {
		agent_pause_thread();
		masks_discard_samples();
	}
	if (*path && !launch->spawned)
		agent_post(NOTICE_EXECUTING, 0, &notice, path);
	bool action_revealed = actions_reveal(), mask_revealed = masks_reveal();

	int result = environment_launch(kind, environment, launch_really, launch), saved_errno = errno;

	if (action_revealed)
		actions_conceal();
	if (mask_revealed && is_own)
		masks_take_over();
	if (*path && !launch->spawned) {
		agent_post(NOTICE_EXEC_FAILED, 0, &notice, NULL);
	} else if (*path && result == 0) {
		notice.exec.pid = (uint32_t)*launch->spawned;
		agent_post(NOTICE_EXECUTING, 0, &notice, path);
	}
	if (replaces_us)
		agent_resume_thread();
	errno = saved_errno;
	return result;
}

WRAPPER(int, execve, const char *path, char *const *arguments, char *const *environment)
{
	return launch_program(&(struct launch){.lookup = BY_PATH, .name = path, .arguments = arguments},
	                      environment);
}

WRAPPER(int, execv, const char *path, char *const *arguments)
{
	return wrapper_execve(path, arguments, environ);
}

WRAPPER(int, execvpe, const char *name, char *const *arguments, char *const *environment)
{
	return launch_program(&(struct launch){.lookup = BY_SEARCH, .name = name, .arguments = arguments},
	                      environment);
}

WRAPPER(int, execvp, const char *name, char *const *arguments)
{
	return wrapper_execvpe(name, arguments, environ);
}

int exec_at(int folder, const char *path, char *const *arguments, char *const *environment, int flags)
{
	return launch_program(
	    &(struct launch){
	        .lookup = BY_FOLDER, .name = path, .arguments = arguments, .folder = folder, .flags = flags},
	    environment);
}

WRAPPER(int, execveat, int folder, const char *path, char *const *arguments, char *const *environment,
        int flags)
{
	return exec_at(folder, path, arguments, environment, flags);
}

WRAPPER(int, fexecve, int file, char *const *arguments, char *const *environment)
{
	return file < 0 || !arguments || !environment ? (errno = EINVAL, -1)
	                                              : exec_at(file, "", arguments, environment, AT_EMPTY_PATH);
}

static int exec_list(struct launch launch, bool has_environment, const char *first, va_list *rest)
{
	size_t count = 0;
	va_list counting;
	va_copy(counting, *rest);
	for (const char *argument = first; argument; argument = va_arg(counting, const char *))
		count++;
	va_end(counting);
	char *arguments[count + 1];
	arguments[0] = (char *)first;
	for (size_t i = 1; i <= count; i++)
		arguments[i] = va_arg(*rest, char *);
	launch.arguments = arguments;
	return launch_program(&launch, has_environment ? va_arg(*rest, char *const *) : environ);
}

#define LIST_WRAPPER(function, how, has_environment) \
	WRAPPER(int, function, const char *name, const char *first, ...) \
	{ \
		va_list rest; \
		va_start(rest, first); \
		int result = exec_list((struct launch){.lookup = (how), .name = name}, has_environment, first, &rest); \
		va_end(rest); \
		return result; \
	}

LIST_WRAPPER(execl, BY_PATH, false)
LIST_WRAPPER(execle, BY_PATH, true)
LIST_WRAPPER(execlp, BY_SEARCH, false)

#define SPAWN_WRAPPER(function, how) \
	WRAPPER(int, function, pid_t *pid, const char *name, const posix_spawn_file_actions_t *actions, \
	        const posix_spawnattr_t *attributes, char *const *arguments, char *const *environment) \
	{ \
		pid_t own; \
		return launch_program( \
		    &(struct launch){how, name, arguments, 0, 0, pid ? pid : &own, actions, attributes}, environment); \
	}

SPAWN_WRAPPER(posix_spawn, BY_PATH)
SPAWN_WRAPPER(posix_spawnp, BY_SEARCH)

// system and popen start the shell inside libc, with `environ` as it is.
static void prepare_for_shell(void)
{
	if (preload.path)
		handover_before_exec(environment_prepare_own());
}

WRAPPER(int, system, const char *command)
{
	prepare_for_shell();
	return next()->system(command);
}

WRAPPER(FILE *, popen, const char *command, const char *mode)
{
	prepare_for_shell();
	return next()->popen(command, mode);
}
