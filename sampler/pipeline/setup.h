// What a collector is to record, and where.
#pragma once

#include "sampler/options/options.h"
#include "sampler/protocol/counter_reading.h"
#include "writer/log.h"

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
