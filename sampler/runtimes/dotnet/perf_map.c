// The jitdump would list precompiled methods too, but .NET 8 never closes or unmaps that again.
#include "sampler/runtimes/dotnet/perf_map.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/system/files.h"
#include "base/system/proc.h"
#include "base/text.h"
#include "sampler/runtimes/dotnet/diagnostics.h"
#include "sampler/target/target.h"

#define PATIENCE (200 * MILLISECOND)
#define LONGEST_LISTING (2 * SECOND)
#define RETRY_INTERVAL (100 * MILLISECOND)

static const char *const own_files[] = {"perf-%d.map", "perfinfo-%d.map"};

static char *path_of(const struct perf_map *map, const char *pattern)
{
	char name[64], path[80];
	snprintf(name, sizeof name, pattern, map->own_pid);
	snprintf(path, sizeof path, "/tmp/%s", name);
	return target_path(map->pid, path);
}

// As the process was started. The caller frees it.
static char *variable_of(int pid, const char *start)
{
	char path[48], *entry = NULL, *value = NULL;
	size_t size = 0;
	snprintf(path, sizeof path, "/proc/%d/environ", living_thread(pid));
	FILE *file = fopen(path, "re");
	while (file && !value && getdelim(&entry, &size, 0, file) > 0)
		value = text_starts_with(entry, start) ? must_strdup(entry + strlen(start)) : NULL;
	if (file)
		fclose(file);
	free(entry);
	return value;
}

static bool has_variable(int pid, const char *start)
{
	char *value = variable_of(pid, start);
	bool has = value;
	free(value);
	return has;
}

// .NET 10 logs its stubs under a lock at which it can deadlock with its garbage collector
// (dotnet/runtime#128401). The third number of a file's version is the patch level and two digits of the year.
static const char *obstacle_in_version(struct image *image)
{
	enum { FIRST_WITH_COMMAND = 8, FIRST_KNOWN_FIXED = 11, LARGEST_SEGMENT = 64 << 20 };
	static const char label[] = "@(#)Version ";
	unsigned long major = 0, patch = 0;
	array_each (segment, &image->segments) {
		if (major || segment->p_type != PT_LOAD || segment->p_filesz > LARGEST_SEGMENT)
			continue;
		char *bytes = must_calloc(segment->p_filesz + 1, 1);
		char *at =
		    memmem(bytes, image_read(image, segment->p_vaddr, bytes, segment->p_filesz), label, strlen(label));
		major = at ? strtoul(at + strlen(label), &at, 10) : 0;
		patch = major && text_starts_with(at, ".0.") ? strtoul(at + strlen(".0."), NULL, 10) / 100 : 0;
		free(bytes);
	}
	if (major < FIRST_WITH_COMMAND)
		return "only .NET 8 and later can be asked for them; start this one with DOTNET_PerfMapEnabled=1";
	return major == 10 && patch < FIRST_KNOWN_FIXED
	           ? "naming them can deadlock .NET 10 before 10.0.11; update it"
	           : NULL;
}

// Whoever has turned it on may have removed the file.
static bool writes_file_already(const struct perf_map *map)
{
	char path[48], link[PATH_MAX], perf_map[32], jitdump[32];
	snprintf(path, sizeof path, "/proc/%d/fd", living_thread(map->pid));
	snprintf(perf_map, sizeof perf_map, "/perf-%d.map", map->own_pid);
	snprintf(jitdump, sizeof jitdump, "/jit-%d.dump", map->own_pid);
	DIR *folder = opendir(path);
	bool writes = false;
	for (const struct dirent *entry; folder && !writes && (entry = readdir(folder));) {
		ssize_t length = readlinkat(dirfd(folder), entry->d_name, link, sizeof link - 1);
		link[length > 0 ? length : 0] = 0;
		writes = strstr(link, perf_map) || strstr(link, jitdump);
	}
	if (folder)
		closedir(folder);
	return writes;
}

static const char *obstacle_in_files(const struct perf_map *map)
{
	if (writes_file_already(map))
		return "another tool has its perf map on, in a file that sonde cannot find; stop that tool";
	if (has_variable(map->pid, "DOTNET_PerfMapJitDumpPath=") ||
	    has_variable(map->pid, "COMPlus_PerfMapJitDumpPath="))
		return "it has a folder of its own for perf maps; start it with DOTNET_PerfMapEnabled=1";
	bool is_taken = false;
	for (size_t i = 0; i < COUNT_OF(own_files); i++) {
		char *path = path_of(map, own_files[i]);
		is_taken |= lstat(path, &(struct stat){0}) == 0;
		free(path);
	}
	return is_taken ? "its perf map would replace a file in /tmp; remove the perf*.map files of its pid" : NULL;
}

// .NET 8 to 10 can crash as they list the methods of an assembly that is being unloaded. Each assembly that can
// be unloaded gets a LoaderAllocator, whose precompiled constructor therefore tells whether there has ever been
// one.
static const char *obstacle_in_unloading(const struct perf_map *map, const struct process *process)
{
	static const char *const settings[] = {"DOTNET_ReadyToRun", "COMPlus_ReadyToRun", "DOTNET_ZapDisable",
	                                       "COMPlus_ZapDisable", "CORECLR_ENABLE_PROFILING=1"};
	bool is_safe = !HAS_LINK_REGISTER &&
	               precompiled_has_never_run(
	                   map->precompiled, process,
	                   "instance void [System.Private.CoreLib] System.Reflection.LoaderAllocator::.ctor()");
	// These can keep the precompiled code from being used.
	for (size_t i = 0; i < COUNT_OF(settings); i++)
		is_safe = is_safe && !has_variable(map->pid, settings[i]);
	return is_safe ? NULL
	               : "asking for them can crash a process that may unload assemblies; start it with "
	                 "DOTNET_PerfMapEnabled=1";
}

// The request crashes a runtime that is still starting (dotnet/runtime#122472). That is over once it has loaded
// an assembly besides its core library.
static void find_assembly(const struct mapping *mapping, void *is_found)
{
	*(bool *)is_found |=
	    text_ends_with(mapping->path, ".dll") && !strstr(mapping->path, "/System.Private.CoreLib");
}

// Its name has the process's start, in the ticks of /proc.
static char *socket_path_of(const struct perf_map *map)
{
	struct task_status status;
	read_task_status(map->pid, 0, &status);
	char *folder = variable_of(map->pid, "TMPDIR=");
	char *own = must_format("%s/dotnet-diagnostic-%d-%lu-socket", folder && *folder == '/' ? folder : "/tmp",
	                        map->own_pid, status.start_since_boot / (SECOND / (uint64_t)sysconf(_SC_CLK_TCK)));
	char *path = target_path(map->pid, own);
	free(folder);
	free(own);
	return path;
}

static void explain(const struct process *process, const char *obstacle)
{
	char *note = must_format(".NET methods have no names: %s", obstacle);
	log_note(process->collector->log, note);
	free(note);
}

static void leave_alone(struct perf_map *map, const struct process *process, const char *obstacle)
{
	map->stage = MAP_LEFT_ALONE;
	if (obstacle)
		explain(process, obstacle);
}

static void greet(struct perf_map *map, struct process *process, const struct code_range *runtime)
{
	bool has_started = false;
	map->next_try = clock_now() + RETRY_INTERVAL;
	target_each_mapping(process->pid, find_assembly, &has_started);
	if (!has_started)
		return;
	jit_read_last(process, true);
	if (process->jit.files[JIT_MAP].is_open || process->jit.files[JIT_DUMP].is_open) {
		leave_alone(map, process, NULL);
		return;
	}
	map->pid = process->pid;
	map->own_pid = (int)process_own_pid(process);
	map->socket_path = socket_path_of(map);
	const char *obstacle = obstacle_in_version(runtime->code->image);
	obstacle = obstacle ? obstacle : obstacle_in_files(map);
	if (!obstacle && (map->connection = diagnostics_send(map->socket_path, map->pid, DESCRIBE_PROCESS)) < 0)
		obstacle = "sonde cannot reach its diagnostics socket; start it with DOTNET_PerfMapEnabled=1";
	map->stage = MAP_GREETED;
	if (obstacle)
		leave_alone(map, process, obstacle);
}

static void ask(struct perf_map *map, struct process *process, uint64_t patience)
{
	enum diagnostics_answer answer = diagnostics_wait(&map->connection, patience);
	if (answer == ANSWER_NONE_YET) {
		if (patience)
			log_note(process->collector->log, ".NET methods have no names for as long as the process does not "
			                                  "answer on its diagnostics socket");
		return;
	}
	const char *obstacle = obstacle_in_files(map);
	obstacle = obstacle ? obstacle : obstacle_in_unloading(map, process);
	if (!obstacle && (answer == ANSWER_NO ||
	                  (map->connection = diagnostics_send(map->socket_path, map->pid, ENABLE_PERF_MAP)) < 0))
		obstacle = "it has refused sonde on its diagnostics socket; start it with DOTNET_PerfMapEnabled=1";
	map->stage = MAP_ASKED;
	if (obstacle)
		leave_alone(map, process, obstacle);
	else
		jit_expect(process, JIT_MAP);
}

static void remove_files(const struct perf_map *map)
{
	for (size_t i = 0; i < COUNT_OF(own_files); i++) {
		char *path = path_of(map, own_files[i]);
		unlink(path);
		free(path);
	}
}

// It answers once it has listed the methods that it has. A blocked thread's stack is walked only once, so that
// is worth waiting for while the list grows.
static void await_list(struct perf_map *map, struct process *process, uint64_t patience)
{
	const struct jit_file *file = &process->jit.files[JIT_MAP];
	uint64_t end = clock_now() + (patience ? LONGEST_LISTING : 0), before;
	do {
		before = file->offset;
		if (diagnostics_wait(&map->connection, patience) != ANSWER_NONE_YET)
			map->stage = MAP_ON;
		jit_read(process);
	} while (map->stage != MAP_ON && file->offset > before && clock_now() < end);
	if (map->stage != MAP_ON)
		return;
	// Later, the process may have gone, and with it the way to its /tmp.
	remove_files(map);
	if (!file->is_open)
		explain(process, "it could not write its perf map; let it write to /tmp");
}

bool perf_map_advance(struct perf_map *map, struct process *process, const struct code_range *runtime)
{
	enum map_stage before = map->stage;
	uint64_t patience = before == MAP_UNASKED ? PATIENCE : 0;
	// A signal may end a snapshot at any time, so it is done with the map before it takes one.
	bool is_snapshot = process->fallback;
	sigset_t all, usual;
	if (before >= MAP_ON || clock_now() < map->next_try)
		return false;
	sigfillset(&all);
	pthread_sigmask(SIG_BLOCK, &all, &usual);
	if (map->stage == MAP_UNASKED)
		greet(map, process, runtime);
	if (map->stage == MAP_GREETED)
		ask(map, process, patience);
	if (map->stage == MAP_ASKED)
		await_list(map, process, patience);
	if (is_snapshot)
		perf_map_end(map);
	pthread_sigmask(SIG_SETMASK, &usual, NULL);
	return map->stage != before;
}

void perf_map_end(struct perf_map *map)
{
	if (map->stage == MAP_GREETED || map->stage == MAP_ASKED)
		close(map->connection);
	if (map->stage == MAP_ASKED || map->stage == MAP_ON) {
		// It takes its commands in order, even those whose senders have gone.
		map->connection = diagnostics_send(map->socket_path, map->pid, DISABLE_PERF_MAP);
		if (map->connection >= 0 && diagnostics_wait(&map->connection, PATIENCE) == ANSWER_NONE_YET)
			close(map->connection);
		remove_files(map);
	}
	map->stage = MAP_LEFT_ALONE;
	free(map->socket_path);
	map->socket_path = NULL;
}
