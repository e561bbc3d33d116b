// What /proc says of a process.
#pragma once

#include "base/containers/map.h"

// The number after a key such as "TracerPid:" in /proc/PID/status, or 0.
uint64_t process_status_number(int pid, const char *key);
// For the whole process.
bool process_has_pending(int pid, int signal);
// It has a handler for the signal, or its first thread keeps it blocked to take it when it likes.
bool process_expects_signal(int pid, int signal);

// False once that thread has exited, and for a process that this user may not look into.
bool process_has_memory(int tid);
// The process's own id, or another thread's if the first has exited: only a living one shows the memory and
// files.
int living_thread(int pid);

// The id that a thread has in its own pid namespace, or 0 if it is gone.
int own_thread_id(int pid, int tid);

// With spaces between its words.
void read_command_line(int pid, char *command, size_t size);

// Adds the id of each of a process's threads but one, as a key. Fails if the process is gone.
bool list_threads(int pid, int except, struct map *threads);

// Whether `ancestor` is its parent, or its parent's, and so on.
bool process_descends_from(int pid, int ancestor);
// Adds every process, as a key.
void list_processes(struct map *processes);
// Adds the ids in a file such as cgroup.procs, as keys.
PRINTF_LIKE(2) void list_ids(struct map *ids, const char *path_format, ...);
// Adds the children of one thread, as keys.
void list_children(int pid, int tid, struct map *children);

// The fields of /proc/PID/task/TID/stat that sonde uses, or with a tid of 0, of /proc/PID/stat. Times are in
// ns, but good only to 10 ms.
struct task_status {
	char state;
	bool is_exiting, is_io_worker, is_kernel_thread, has_only_forked;
	uint64_t user_time, system_time, start_since_boot;
	uint64_t threads, virtual_bytes;
};

bool read_task_status(int pid, int tid, struct task_status *status);
uint64_t count_context_switches(int pid, int tid);
// The same from the text of its status file.
uint64_t context_switches_in(const char *status);
// Gives 0 if the process is gone.
size_t count_threads(int pid);
