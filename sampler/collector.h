// Turns what agents put in their channels, and the kernel in its buffers, into a log. It runs on one thread, in
// `sonde record` or in the program.
#pragma once

#include "sampler/options.h"
#include "sampler/sources/agent/channel.h"
#include "sampler/sources/agent/notifier.h"
#include "sampler/sources/counters/reading.h"
#include "sampler/sources/perf_ring/perf_ring.h"
#include "writer/log.h"

struct collector;

struct collector_setup {
	const struct options *options; // its trace settings must outlive the collector
	struct output *output;
	enum log_dialect dialect;
	int pid;
	const char *command, *engine, *option_text; // these must outlive the collector
	bool in_process;   // then the calling thread's own CPU time is left out, and the log is flushed more often
	bool starts_late;  // the CPU time that the process has used so far is not the profile's
	bool is_watched;   // the log is read live, so it is flushed even with no news
	struct ring *ring; // for the programs that can have no agent, or NULL; the caller frees it afterwards
	// Called now and then while the end of the log waits for a file's debug information, if it is not NULL.
	bool (*keeps_waiting)(const char *path, uint64_t waited);
	void (*read_runtime_counters)(struct counter_sink *sink); // may be NULL
	unsigned port;
};

struct collector *collector_create(const struct collector_setup *setup);

struct process_start {
	int pid;
	const char *name;
	uint64_t time, fork_token;
	struct channel *channel; // the collector unmaps it, unless it runs in that process; NULL without an agent
	bool has_other_pids;     // it is in a pid namespace of its own
};

// A process that is already known under this pid has replaced its program.
void collector_add_process(struct collector *collector, const struct process_start *start);
// Adds a running process that has no agent, with its threads and code. The ring, if any, must be following it.
void collector_adopt_process(struct collector *collector, int pid);
void collector_note(struct collector *collector, const char *text);
void collector_add_unsampled(struct collector *collector, int pid, const char *name, const char *reason);
// The child with this token has been heard from, but will not be sampled.
void collector_discard_fork(struct collector *collector, uint64_t fork_token);
// Lists the program as not sampled, unless an agent turns up in that process.
void collector_expect_process(struct collector *collector, int pid, const char *program);
void collector_end_process(struct collector *collector, int pid);
// Takes over a descriptor of a file that some process has loaded.
void collector_add_file(struct collector *collector, int descriptor);
// `fetch` is called when a module is reported whose file has not arrived. It may only add files.
void collector_fetch_files_by(struct collector *collector, void (*fetch)(void *context), void *context);

// For a collector in the program, whose agent has no clocks just now. The log then has samples of both kinds.
void collector_change_sampling(struct collector *collector, struct sampling sampling, const char *engine);

void collector_set_paused(struct collector *collector, bool is_paused);
// The processes that come from now on belong to another run of the command.
void collector_begin_run(struct collector *collector);

// Whether a log that ended now would lack no name or line.
bool collector_has_all_names(struct collector *collector);
// Completes the log and goes on in another, with no gap. Returns the errno with which the first failed, or 0.
int collector_rotate(struct collector *collector, struct output *output);

// Does what is due, and returns when it should be called again.
uint64_t collector_step(struct collector *collector);
// The errno with which writing the log has failed, or 0.
int collector_failure(const struct collector *collector);

struct collector_result {
	int failure;
	uint64_t samples, dropped, unsampled_processes, duration;
};

struct collector_result collector_so_far(const struct collector *collector);

// Tells the agents to stop, completes the log, and frees the collector. `cpu_of_ended` is the CPU time of the
// processes that have ended, if the caller knows it better than the collector can.
struct collector_result collector_finish(struct collector *collector, uint64_t cpu_of_ended);
