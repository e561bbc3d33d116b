// Finds the processes that belong to a recording although no source has told of them: those that ran before it
// began, those made by a bare clone or after a seccomp filter, and those that join a cgroup.
#include <dirent.h>
#include <limits.h>
#include <stdio.h>
#include <unistd.h>

#include "base/system/files.h"
#include "base/system/proc.h"
#include "base/text.h"
#include "sampler/pipeline/state.h"

// For the hello or the record of a fork that is on its way.
#define WAIT_FOR_NEWS (20 * MILLISECOND)
enum { DEEPEST_CGROUP = 64 };

static void expect_if_unknown(struct collector *collector, int pid, uint64_t now)
{
	struct unsampled *unsampled = &collector->unsampled;
	char name[THREAD_NAME_SIZE + 1];
	struct task_status status;
	if (collector_find_process(collector, pid))
		return;
	array_each (expected, &unsampled->expected)
		if (expected->pid == pid)
			return;
	if (!read_task_status(pid, 0, &status) || (status.is_exiting && status.threads <= 1) ||
	    !read_small_file(name, sizeof name, "/proc/%d/comm", pid))
		return;
	struct expected_process *found = unsampled_expect(
	    collector, pid, max_u64(map_get(&unsampled->last_began, (uint64_t)pid, 0), 1), name, NULL);
	if (!found)
		return;
	bool ran_before = !unsampled->last_search && scope_attaches(&collector->setup.scope);
	found->found = now;
	found->attach_at = ran_before ? now : now + WAIT_FOR_NEWS;
	// What a process used before sonde attached is no part of the profile.
	if (!scope_attaches(&collector->setup.scope))
		clock_getcpuclockid(pid, &found->cpu_clock);
}

// Of a process that is sampled, only the threads that have been seen to run are worth the reading.
static void add_children(const struct collector *collector, int pid, struct map *children)
{
	const struct process *process = collector_find_process(collector, pid);
	struct map threads = {0};
	if (process && !process->is_executing) {
		map_put(&threads, (uint64_t)pid, 0, 1);
		map_each (entry, &process->threads)
			if (((struct thread *)entry->value)->last_active > collector->unsampled.last_search)
				map_put(&threads, (uint64_t)((struct thread *)entry->value)->task, 0, 1);
	} else {
		list_threads(pid, 0, &threads);
	}
	map_each (entry, &threads)
		list_children(pid, (int)entry->key, children);
	map_free(&threads);
}

static void add_descendants(const struct collector *collector, int root, struct map *found)
{
	ARRAY(int) pending = {0};
	for (array_push(&pending, root); pending.count;) {
		struct map children = {0};
		add_children(collector, pending.items[--pending.count], &children);
		map_each (child, &children) {
			if (!map_get(found, child->key, 0))
				array_push(&pending, (int)child->key);
			map_put(found, child->key, 0, 1);
		}
		map_free(&children);
	}
	array_free(&pending);
}

// NOLINTNEXTLINE(misc-no-recursion): DEEPEST_CGROUP bounds it
static void add_members(const char *cgroup, int depth, struct map *found)
{
	list_ids(found, "%s/cgroup.procs", cgroup);
	DIR *folder = depth < DEEPEST_CGROUP ? opendir(cgroup) : NULL;
	for (const struct dirent *entry; folder && (entry = readdir(folder));) {
		if (entry->d_type != DT_DIR || strcmp(entry->d_name, ".") == 0 || strcmp(entry->d_name, "..") == 0)
			continue;
		char *inner = must_format("%s/%s", cgroup, entry->d_name);
		add_members(inner, depth + 1, found);
		free(inner);
	}
	if (folder)
		closedir(folder);
}

// No record tells that a process has left the cgroup, and the events that it has inherited stay with it.
static void drop_leavers(struct collector *collector, const struct map *members, uint64_t now)
{
	struct map outside = {0};
	map_each (entry, &collector->unsampled.outside)
		if (!map_get(members, entry->key, 0) && process_status_number((int)entry->key, "\nTgid:"))
			map_put(&outside, entry->key, 0, 1);
	for (size_t i = collector->processes.count; i > 0; i--) {
		struct process *process = collector->processes.items[i - 1];
		struct task_status status;
		if (map_get(members, (uint64_t)process->pid, 0) || !read_task_status(process->pid, 0, &status) ||
		    status.is_exiting)
			continue;
		map_put(&outside, (uint64_t)process->pid, 0, 1);
		process_end(process, false, now, NULL);
	}
	map_free(&collector->unsampled.outside);
	collector->unsampled.outside = outside;
}

void collector_search(struct collector *collector)
{
	const struct scope *scope = &collector->setup.scope;
	struct map found = {0};
	uint64_t now = clock_now();
	// Events on each CPU tell of every process that runs.
	bool is_told = collector->samples_each_cpu && collector->options.mode != MODE_WALL;
	if (is_told && !scope->cgroup)
		return;
	if (scope->cgroup) {
		add_members(scope->cgroup, 0, &found);
		drop_leavers(collector, &found, now);
	} else if (scope->is_whole_machine) {
		list_processes(&found);
	} else if (!scope->pids.count) {
		add_descendants(collector, getpid(), &found);
	}
	// A pid that has ended may be another process's by now.
	array_each (pid, &scope->pids)
		if (collector_find_process(collector, *pid))
			add_descendants(collector, *pid, &found);
	// A CPU's events sample sonde too.
	if (!collector->samples_each_cpu)
		map_remove(&found, (uint64_t)getpid(), 0);
	map_each (entry, &found)
		if (!is_told)
			expect_if_unknown(collector, (int)entry->key, now);
	map_free(&found);
	collector->unsampled.last_search = now;
	unsampled_attach(collector, now);
}
