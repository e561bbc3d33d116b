// One listing of a process's tasks, for a snapshot.
#pragma once

struct process;

// Logs each pending await as a brief wait at the log's start. Its thread's name has the task's id.
void awaits_log_once(struct process *process);
