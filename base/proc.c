#include "base/proc.h"

#include <dirent.h>
#include <stdio.h>
#include <unistd.h>

#include "base/files.h"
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

bool list_threads(int pid, int except, struct map *threads)
{
	char path[64];
	uint64_t tid;
	snprintf(path, sizeof path, "/proc/%d/task", pid);
	DIR *folder = opendir(path);
	if (!folder)
		return false;
	for (const struct dirent *entry; (entry = readdir(folder));)
		if (text_to_number(entry->d_name, &tid) && tid != (uint64_t)except)
			map_put(threads, tid, 0, 1);
	closedir(folder);
	return true;
}

static bool has_memory(int tid)
{
	char path[32];
	snprintf(path, sizeof path, "/proc/%d/exe", tid);
	return readlink(path, &(char){0}, 1) >= 0;
}

int living_thread(int pid)
{
	struct map threads = {0};
	int found = has_memory(pid) || !list_threads(pid, pid, &threads) ? pid : 0;
	map_each (thread, &threads)
		found = !found && has_memory((int)thread->key) ? (int)thread->key : found;
	map_free(&threads);
	return found ? found : pid;
}
