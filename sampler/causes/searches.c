// Finds who else has a file, pipe or socket open, by reading /proc/PID/fd. /proc/locks would say more about
// files, but reading it holds up every lock operation on the machine.
#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/system/proc.h"
#include "base/text.h"
#include "sampler/causes/state.h"

// Searches take at most this part of a CPU, after a first allowance.
enum { PART_FOR_SEARCHES = 40 };
#define ALLOWANCE (50 * MILLISECOND)
#define LONGEST_SEARCH (20 * MILLISECOND)
#define LIST_OF_RECORDING_KEPT_FOR MILLISECOND
#define LIST_OF_OTHERS_KEPT_FOR SECOND

// A snapshot cannot try again later.
static uint64_t patience(const struct causes *causes)
{
	return causes->collector->setup.is_snapshot ? 10 : 1;
}

bool search_may_begin(struct causes *causes)
{
	uint64_t now = clock_now();
	causes->search_time_left += (int64_t)((now - causes->search_time_earned_at) / PART_FOR_SEARCHES);
	int64_t allowance = (int64_t)(ALLOWANCE * patience(causes));
	if (causes->search_time_left > allowance || !causes->search_time_earned_at)
		causes->search_time_left = allowance;
	causes->search_time_earned_at = now;
	if (causes->search_time_left > 0)
		causes->search_began = clock_read(CLOCK_THREAD_CPUTIME_ID);
	return causes->search_time_left > 0;
}

void search_end(struct causes *causes)
{
	causes->search_time_left -= (int64_t)(clock_read(CLOCK_THREAD_CPUTIME_ID) - causes->search_began);
}

void read_descriptor_link(int tid, int descriptor, char *link, size_t size)
{
	char path[64];
	snprintf(path, sizeof path, "/proc/%d/fd/%d", tid, descriptor);
	ssize_t length = readlink(path, link, size - 1);
	link[length < 0 ? 0 : length] = 0;
}

static void list_descriptors(struct open_files *files, int pid, uint64_t deadline)
{
	char path[64], link[LONGEST_OBJECT_NAME];
	uint64_t descriptor;
	snprintf(path, sizeof path, "/proc/%d/fd", pid);
	DIR *folder = files->is_partial ? NULL : opendir(path);
	if (!folder)
		return;
	for (const struct dirent *entry;
	     (entry = readdir(folder)) && !(files->is_partial = clock_now() > deadline);) {
		ssize_t length = text_to_number(entry->d_name, &descriptor)
		                     ? readlinkat(dirfd(folder), entry->d_name, link, sizeof link - 1)
		                     : 0;
		if (length <= 0)
			continue;
		link[length] = 0;
		struct text_key key = map_key_of_text(link, 0);
		array_push(&files->list,
		           {pid, (int)descriptor, (uint32_t)map_get(&files->latest, key.key, key.subkey)});
		map_put(&files->latest, key.key, key.subkey, files->list.count);
	}
	closedir(folder);
}

void open_files_free(struct open_files *files)
{
	array_free(&files->list);
	map_free(&files->latest);
}

static void list_all(struct causes *causes, struct open_files *files, bool of_others)
{
	uint64_t deadline = clock_now() + LONGEST_SEARCH * patience(causes);
	open_files_free(files);
	files->is_partial = false;
	struct map all = {0};
	if (of_others)
		list_processes(&all);
	else
		array_each (process, &causes->collector->processes)
			list_descriptors(files, (*process)->pid, deadline);
	map_each (entry, &all)
		if (!collector_find_process(causes->collector, (int)entry->key) && (int)entry->key != getpid())
			list_descriptors(files, (int)entry->key, deadline);
	map_free(&all);
	search_end(causes);
	files->time = clock_now();
	files->last_process_id = causes->collector->last_process_id;
}

// A snapshot is of one moment, but takes in processes as it goes.
static bool is_outdated(const struct causes *causes, const struct open_files *files, bool of_others)
{
	if (causes->collector->setup.is_snapshot)
		return of_others ? !files->time : files->last_process_id != causes->collector->last_process_id;
	return clock_now() - files->time > (of_others ? LIST_OF_OTHERS_KEPT_FOR : LIST_OF_RECORDING_KEPT_FOR);
}

// The link's own mode says how it was opened.
static bool check_opener(const struct open_file *file, const char *link, struct opener *opener)
{
	char path[64], present[LONGEST_OBJECT_NAME];
	struct stat status;
	read_descriptor_link(file->pid, file->descriptor, present, sizeof present);
	snprintf(path, sizeof path, "/proc/%d/fd/%d", file->pid, file->descriptor);
	if (strcmp(present, link) != 0 || lstat(path, &status))
		return false;
	*opener = (struct opener){file->pid, file->descriptor, status.st_mode & S_IRUSR, status.st_mode & S_IWUSR};
	return true;
}

bool openers_find(struct causes *causes, const char *link, bool of_others, struct opener except,
                  struct openers *found)
{
	struct open_files *files = of_others ? &causes->of_others : &causes->of_recording;
	if (is_outdated(causes, files, of_others)) {
		if (!search_may_begin(causes))
			return false;
		list_all(causes, files, of_others);
	}
	*found = (struct openers){.is_partial = files->is_partial};
	struct text_key key = map_key_of_text(link, 0);
	for (uint64_t at = map_get(&files->latest, key.key, key.subkey); at; at = files->list.items[at - 1].next) {
		const struct open_file *file = &files->list.items[at - 1];
		struct opener opener;
		if ((file->pid == except.pid && file->descriptor == except.descriptor) ||
		    !check_opener(file, link, &opener) ||
		    (except.reads != except.writes && (except.reads ? !opener.writes : !opener.reads)))
			continue;
		if (found->count == MOST_OPENERS) {
			found->is_partial = true;
			break;
		}
		found->items[found->count++] = opener;
	}
	return true;
}
