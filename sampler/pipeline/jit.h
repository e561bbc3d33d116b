// Applies what a process's JIT files say to its address space, in order with its samples.
#pragma once

#include "sampler/target/jit_file.h"
#include "unwind/space.h"

struct process;

struct jit_change {
	uint64_t time, moved_from;
	uint64_t start, size;
	struct code *code; // NULL for a move
	bool is_timed;
};

// A zeroed one has no files.
struct jit {
	struct jit_writer writer;
	struct jit_file files[JIT_FORMAT_COUNT];
	uint64_t last_read, last_find, last_search;
	uint64_t complete_until; // the time of the latest record of a jitdump
	ARRAY(struct jit_change) changes;
	size_t applied;
};

// sonde has made the process's runtime write this file.
void jit_expect(struct process *process, enum jit_format format);
// Looks for files, unless that was done a moment ago. Says whether it found a new one.
bool jit_find_files(struct process *process);
// Reads what is new in the files. Call before the samples up to now are taken.
void jit_read(struct process *process);
void jit_apply_until(struct process *process, uint64_t time);
// The program after an exec goes on with the files, since they go by the pid.
void jit_hand_over(struct process *from, struct process *to);
// Reads them a last time.
void jit_read_last(struct process *process, bool finds_files);
void jit_close(struct process *process);
