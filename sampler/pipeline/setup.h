// What a collector is to record, and where.
#pragma once

#include "sampler/options/options.h"
#include "sampler/protocol/counter_reading.h"
#include "writer/log.h"

// The running processes to attach to. With none, a recording takes the collector's own descendants.
struct scope {
	ARRAY(int) pids; // with their descendants
	char *cgroup;    // a folder, with those below it
	bool is_whole_machine;
};

static inline bool scope_attaches(const struct scope *scope)
{
	return scope->pids.count || scope->cgroup || scope->is_whole_machine;
}

struct collector_setup {
	const struct options *options; // its trace settings must outlive the collector
	struct output *output;
	enum log_dialect dialect;
	int pid;
	const char *command, *engine, *option_text; // these must outlive the collector
	bool in_process;  // then the calling thread's own CPU time is left out, and the log is flushed more often
	bool starts_late; // the CPU time that the process has used so far is not the profile's
	bool is_watched;  // the log is read live, so it is flushed even with no news
	bool rotates;
	bool is_snapshot;  // it has only some processes of a tree, and one chance to find a wait's other side
	bool may_be_brief; // and then costs less, for fewer lines; see names.h
	struct ring *ring; // for the programs that can have no agent, or NULL; the caller frees it afterwards
	const char *why_no_ring;
	// Called now and then while the end of the log waits for a file's debug information, if it is not NULL.
	bool (*keeps_waiting)(const char *path, uint64_t waited);
	_Atomic uint64_t *heartbeat; // gets the time now and then during a long backlog, if it is not NULL
	void (*read_runtime_counters)(struct counter_sink *sink); // may be NULL
	unsigned port;
	struct scope scope; // it must outlive the collector
};
