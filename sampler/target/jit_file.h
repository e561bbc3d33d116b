// A process's perf map or jitdump, followed as it grows.
#pragma once

#include "sampler/protocol/channel.h"
#include "unwind/jit_files/jit_readers.h"

// What tells a process's own file from another's.
struct jit_writer {
	int pid, own_pid; // the second as it sees itself
	unsigned user;
	uint64_t start_date; // ns since 1970
};

// A zeroed one has yet to be found.
struct jit_file {
	bool is_open;
	int descriptor;
	char *path;
	uint64_t inode, offset;
	uint64_t modified;        // as of the last reading
	uint64_t digest;          // of the bytes that it ended with then
	uint64_t opened, written; // on CLOCK_MONOTONIC; `written` is rough
	bool is_ours_to_remove;   // sonde asked for it, so sonde removes it
	bytes_t unread;
	struct jit_reader reader;
};

// For a process that is gone, `began` and this user stand in.
struct jit_writer jit_writer_of(int pid, uint64_t began);
// Opens the writer's file if there is one, or a new one in its place. `searches` also looks through its
// mappings.
void jit_file_find(struct jit_file *file, enum jit_format format, const struct jit_writer *writer,
                   bool searches);
// Passes what is new to the file's reader.
void jit_file_read(struct jit_file *file, enum jit_format format);
// The next reading passes all of it again.
void jit_file_rewind(struct jit_file *file);
// Takes a map's last line even though it has no end yet.
void jit_file_peek(const struct jit_file *file);
// Counts a record that is cut short as malformed.
void jit_file_close(struct jit_file *file);
