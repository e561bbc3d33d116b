// Finds the processes that no agent told of: those made by a bare clone, as sandboxes make theirs, and the
// children of a process that has no agent.
#include <limits.h>
#include <stdio.h>
#include <unistd.h>

#include "base/system/files.h"
#include "base/system/proc.h"
#include "sampler/pipeline/state.h"
#include "sampler/protocol/link.h"

static bool has_link_variable(int pid)
{
	char path[64], *entry = NULL;
	size_t size = 0;
	snprintf(path, sizeof path, "/proc/%d/environ", pid);
	FILE *file = fopen(path, "re");
	bool has = !file;
	while (!has && getdelim(&entry, &size, 0, file) > 0)
		has = strncmp(entry, LINK_VARIABLE "=", sizeof LINK_VARIABLE) == 0;
	free(entry);
	if (file)
		fclose(file);
	return has;
}

static const char *cause_for(int pid)
{
	char network[64];
	snprintf(network, sizeof network, "/proc/%d/ns/net", pid);
	return access(network, F_OK) == 0 && !is_same_file(network, "/proc/self/ns/net")
	           ? "it is in another network namespace, from which no agent can reach sonde; use --engine ring"
	       : !has_link_variable(pid)
	           ? "its environment lacks sonde's variables; use --engine ring"
	           : "it was started behind libc's back, or where the agent is out of reach; use --engine ring";
}

static void expect_if_unknown(struct collector *collector, int pid)
{
	char link[64], program[PATH_MAX] = "";
	array_each (expected, &collector->unsampled.expected)
		if (expected->pid == pid)
			return;
	snprintf(link, sizeof link, "/proc/%d/exe", pid);
	if (map_get(&collector->unsampled.last_hello, (uint64_t)pid, 0) || collector_find_process(collector, pid) ||
	    (readlink(link, program, sizeof program - 1) < 0 &&
	     !read_small_file(program, sizeof program, "/proc/%d/comm", pid)))
		return;
	size_t before = collector->unsampled.expected.count;
	unsampled_expect(collector, pid, 0, program, true);
	if (collector->unsampled.expected.count > before) {
		collector->unsampled.expected.items[before].cause = cause_for(pid);
		collector->unsampled.expected.items[before].found = clock_now();
		clock_getcpuclockid(pid, &collector->unsampled.expected.items[before].cpu_clock);
	}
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

void descendants_search(struct collector *collector, uint64_t now)
{
	struct map found = {0};
	ARRAY(int) pending = {0};
	for (array_push(&pending, getpid()); pending.count;) {
		struct map children = {0};
		add_children(collector, pending.items[--pending.count], &children);
		map_each (child, &children) {
			if (map_get(&found, child->key, 0))
				continue;
			map_put(&found, child->key, 0, 1);
			array_push(&pending, (int)child->key);
			if (!map_get(&collector->unsampled.descendants, child->key, 0))
				expect_if_unknown(collector, (int)child->key);
		}
		map_free(&children);
	}
	array_free(&pending);
	map_free(&collector->unsampled.descendants);
	collector->unsampled.descendants = found;
	collector->unsampled.last_search = now;
}
