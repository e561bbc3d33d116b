// Every thread of one process at one moment, as a log with one sample for each. So too the threads of other
// processes that those cannot go on without.
#pragma once

#include "base/containers/array.h"
#include "base/containers/map.h"
#include "sampler/target/core/core.h"
#include "writer/output/output.h"

// What a log has no place for.
struct thread_remark {
	uint32_t tid;
	bool is_stopped;
	bool has_run_since; // it was seen to wait for a lock, whose holder may so have been seen after letting go
	char *why_no_stack; // or NULL
};

struct snapshot {
	// The caller sets these two. The output is closed afterwards. See collector_setup for `keeps_waiting`.
	struct output *output;
	bool (*keeps_waiting)(const char *path, uint64_t waited);

	ARRAY(struct thread_remark) remarks;
	bool has_changed_program; // by an exec, so the names cannot be trusted
	struct map left_out;      // the pids of other processes that have done so
	int failure;              // the errno with which writing the log has failed, or 0
};

// No thread is stopped, signalled or woken.
void snapshot_of_process(struct snapshot *snapshot, int pid);
void snapshot_of_core(struct snapshot *snapshot, struct core *core);
void snapshot_free(struct snapshot *snapshot);
