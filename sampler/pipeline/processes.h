// How the collector is told of processes.
#pragma once

#include "sampler/protocol/channel.h"

struct collector;

struct process_start {
	int pid;
	const char *name;
	uint64_t time, fork_token;
	struct channel *channel; // the collector unmaps it, unless it runs in that process; NULL without an agent
	bool has_other_pids;     // it is in a pid namespace of its own
	uint64_t cpu_time;       // of its thread as its agent started after exec, or 0
};

// A process that is already known under this pid has replaced its program.
void collector_add_process(struct collector *collector, const struct process_start *start);
// Adds a running process that has no agent, with its threads and code. The ring, if any, must be following it.
void collector_adopt_process(struct collector *collector, int pid);
// Attaches to a process whose agent could not start, or else lists it as not sampled.
void collector_add_without_agent(struct collector *collector, int pid, const char *name, const char *cause);
// Attaches to the processes of the scope that are not sampled yet.
void collector_search(struct collector *collector);
// The child with this token has been heard from, but will not be sampled.
void collector_discard_fork(struct collector *collector, uint64_t fork_token);
// Lists the program as not sampled, unless an agent turns up in that process.
void collector_expect_process(struct collector *collector, int pid, const char *program);
// Whether news of processes that begin and end can wait for the next drain.
bool collector_can_put_off_news(struct collector *collector);
void collector_end_process(struct collector *collector, int pid);
// Takes over a descriptor of a file that some process has loaded.
void collector_add_file(struct collector *collector, int descriptor);
// `fetch` is called when a module is reported whose file has not arrived. It may only add files.
void collector_fetch_files_by(struct collector *collector, void (*fetch)(void *context), void *context);

void collector_set_paused(struct collector *collector, bool is_paused);
// The processes that come from now on belong to another run of the command.
void collector_begin_run(struct collector *collector);
