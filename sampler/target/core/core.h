// A core file as a target: the kernel's or gcore's, of a process of this CPU. Nothing in it is trusted.
#pragma once

#include "base/containers/array.h"
#include "base/error.h"
#include "sampler/target/target.h"

struct core_thread {
	uint32_t tid;
	struct registers registers;
	struct system_call call; // NO_SYSTEM_CALL unless it was blocked in one
	uint64_t robust_list;    // roughly, or 0; see thread_has_handle
};

// The signal of which the process died.
struct core_signal {
	int number; // 0 if the core is of a process that lived on
	uint32_t tid;
	bool has_details;
	int code;
	uint64_t address; // of a fault
	uint32_t sender;  // if a process sent it
};

struct core_segment {
	uint64_t start, end;
	uint64_t offset, dumped; // in the core; `dumped` is as if that were whole
	uint32_t flags;
};

// The mappings of one file that follow each other.
struct core_file {
	char *path;
	uint64_t header; // where its first byte is mapped, or 0
	bool has_tried;
	int descriptor; // or -1
	char *problem;  // why there is none
};

struct core_mapping {
	uint64_t start, end, offset;
	size_t file;
};

struct core {
	int descriptor;
	char *folder;
	uint64_t size, modified;
	bool is_32_bit;
	uint32_t pid;
	char name[17], command[81];
	struct core_signal signal;
	ARRAY(struct core_thread) threads;
	ARRAY(struct core_segment) segments; // sorted
	ARRAY(struct core_mapping) mappings; // sorted
	ARRAY(struct core_file) files;
	bool is_checking_file; // meanwhile, no other is opened
	uint64_t vdso;
	struct error damage; // what is wrong with it though it can be read, or ""
};

// The error has no subject: it goes on from "cannot read X: ".
struct core *core_open(const char *path, struct error *error);
void core_close(struct core *core);

// Makes it the target with the pid CORE_PID, or with NULL, ends that.
void core_serve(struct core *core);

static inline int core_task_of(const struct core *core, const struct core_thread *thread)
{
	return CORE_PID + 1 + (int)(thread - core->threads.items);
}

// Why the file that was mapped there is not used, and what would help.
const char *core_explain_file(const struct core *core, uint64_t address);
