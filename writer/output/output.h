// Where a log's bytes go: a file, a descriptor or a command, with or without gzip.
#pragma once

#include <sys/types.h>

#include "base/containers/bytes.h"
#include "base/error.h"

struct output;

// Creates or truncates the file.
struct output *output_to_file(const char *path, struct error *error);
// Writes to a duplicate, so the caller keeps its own descriptor.
struct output *output_to_descriptor(int descriptor, struct error *error);
// Pipes to `sh -c command`.
struct output *output_to_command(const char *command, struct error *error);

// Call before the first write.
void output_enable_gzip(struct output *output);
// The same in memory. The caller frees the result, which is empty on failure.
bytes_t gzip_bytes(const bytes_t *plain);
int output_descriptor(const struct output *output);

// The bytes reach the kernel before this returns. After one failure, all writes are ignored.
void output_write(struct output *output, const void *data, size_t size);
// The errno of the first failure, or 0.
int output_failure(const struct output *output);

// Closes, waits for the command if there is one, and frees. Returns the errno of the first failure, or 0.
int output_close(struct output *output);

// Until it is closed, other processes can tell that the file is being written.
void output_mark_in_use(struct output *output);
bool output_is_in_use(const char *path);
