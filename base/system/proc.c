#include "base/system/proc.h"

#include <dirent.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/system/files.h"
#include "base/text.h"

static uint64_t status_field(int pid, const char *key, int base)
{
	char status[4096];
	read_small_file(status, sizeof status, "/proc/%d/status", pid);
	const char *line = strstr(status, key);
	return line ? strtoull(line + strlen(key), NULL, base) : 0;
}

uint64_t process_status_number(int pid, const char *key)
{
	return status_field(pid, key, 10);
}

bool process_has_pending(int pid, int signal)
{
	return status_field(pid, "ShdPnd:", 16) >> (signal - 1) & 1;
}

bool process_expects_signal(int pid, int signal)
{
	return (status_field(pid, "SigCgt:", 16) | status_field(pid, "SigBlk:", 16)) >> (signal - 1) & 1;
}

int own_thread_id(int pid, int tid)
{
	char status[4096];
	read_small_file(status, sizeof status, "/proc/%d/task/%d/status", pid, tid);
	// The line lists its ids from the outermost namespace to its own.
	const char *line = strstr(status, "\nNSpid:"),
	           *last = line ? memrchr(line, '\t', 1 + strcspn(line + 1, "\n")) : NULL;
	return last ? (int)strtol(last, NULL, 10) : 0;
}

void read_command_line(int pid, char *command, size_t size)
{
	memset(command, 0, size);
	read_small_file(command, size - 1, "/proc/%d/cmdline", living_thread(pid));
	for (char *end = command + strlen(command); end[1]; end += strlen(end))
		*end = ' ';
}

static bool list_numbered(const char *path, int except, struct map *ids)
{
	uint64_t id;
	DIR *folder = opendir(path);
	if (!folder)
		return false;
	for (const struct dirent *entry; (entry = readdir(folder));)
		if (text_to_number(entry->d_name, &id) && id != (uint64_t)except)
			map_put(ids, id, 0, 1);
	closedir(folder);
	return true;
}

void list_processes(struct map *processes)
{
	list_numbered("/proc", 0, processes);
}

bool list_threads(int pid, int except, struct map *threads)
{
	char path[64];
	snprintf(path, sizeof path, "/proc/%d/task", pid);
	return list_numbered(path, except, threads);
}

bool process_has_memory(int tid)
{
	char path[32];
	snprintf(path, sizeof path, "/proc/%d/exe", tid);
	return readlink(path, &(char){0}, 1) >= 0;
}

int living_thread(int pid)
{
	struct map threads = {0};
	int found = process_has_memory(pid) || !list_threads(pid, pid, &threads) ? pid : 0;
	map_each (thread, &threads)
		found = !found && process_has_memory((int)thread->key) ? (int)thread->key : found;
	map_free(&threads);
	return found ? found : pid;
}

bool process_descends_from(int pid, int ancestor)
{
	// Pids can be reused while this reads them, so the chain might never end.
	enum { DEEPEST = 1000 };
	for (int depth = 0; pid > 0 && depth < DEEPEST; depth++)
		if ((pid = (int)process_status_number(pid, "\nPPid:")) == ancestor)
			return true;
	return false;
}

void list_ids(struct map *ids, const char *path_format, ...)
{
	char path[PATH_MAX], word[16];
	uint64_t id;
	va_list arguments;
	va_start(arguments, path_format);
	vsnprintf(path, sizeof path, path_format, arguments);
	va_end(arguments);
	FILE *file = fopen(path, "re");
	if (!file)
		return;
	// A process outside the reader's pid namespace is listed as 0.
	while (fscanf(file, "%15s", word) == 1)
		if (text_to_number(word, &id) && id && id <= INT_MAX)
			map_put(ids, id, 0, 1);
	fclose(file);
}

void list_children(int pid, int tid, struct map *children)
{
	list_ids(children, "/proc/%d/task/%d/children", pid, tid);
}

bool read_task_status(int pid, int tid, struct task_status *status)
{
	enum {
		EXITING = 4,
		IO_WORKER = 0x10,
		FORKED_WITHOUT_EXEC = 0x40,
		KERNEL_THREAD = 0x200000,
		FLAGS = 6,
		USER_TIME = 11,
		SYSTEM_TIME,
		THREADS = 17,
		START = 19,
		VIRTUAL
	};
	char text[1024];
	uint64_t fields[VIRTUAL + 1], tick = SECOND / (uint64_t)sysconf(_SC_CLK_TCK);
	read_small_file(text, sizeof text, tid ? "/proc/%d/task/%d/stat" : "/proc/%d/stat", pid, tid);
	// The name before it can have any character.
	char *at = strrchr(text, ')');
	*status = (struct task_status){0};
	if (!at || !at[1] || !at[2])
		return false;
	char state = at[2];
	at += 3;
	for (size_t i = 1; i < COUNT_OF(fields); i++)
		fields[i] = strtoull(at, &at, 10);
	*status = (struct task_status){state,
	                               fields[FLAGS] & EXITING,
	                               fields[FLAGS] & IO_WORKER,
	                               fields[FLAGS] & KERNEL_THREAD,
	                               fields[FLAGS] & FORKED_WITHOUT_EXEC,
	                               fields[USER_TIME] * tick,
	                               fields[SYSTEM_TIME] * tick,
	                               fields[START] * tick,
	                               fields[THREADS],
	                               fields[VIRTUAL]};
	return true;
}

uint64_t context_switches_in(const char *status)
{
	static const char key[] = "voluntary_ctxt_switches:";
	uint64_t switches = 0;
	for (const char *line = status; (line = strstr(line, key)); line++)
		switches += strtoull(line + strlen(key), NULL, 10);
	return switches;
}

uint64_t count_context_switches(int pid, int tid)
{
	char status[8192];
	read_small_file(status, sizeof status, "/proc/%d/task/%d/status", pid, tid);
	return context_switches_in(status);
}

// The folder has a link for each thread, and two of its own.
size_t count_threads(int pid)
{
	char path[32];
	struct stat status;
	snprintf(path, sizeof path, "/proc/%d/task", pid);
	return stat(path, &status) == 0 ? saturating_sub(status.st_nlink, 2) : 0;
}
