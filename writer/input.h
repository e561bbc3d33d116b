// A log's bytes as a stream, gunzipped if need be.
#pragma once

#include <zlib.h>

#include "base/containers/bytes.h"
#include "base/containers/cursor.h"
#include "base/error.h"

struct input {
	gzFile file; // NULL if the caller fills the buffer
	bytes_t buffer;
	size_t at;
	uint64_t modified; // in ns since 1970; 0 unless it is a regular file
	uint64_t size;     // the same, before it is gunzipped
};

// What a decoder could not read.
struct log_loss {
	bool is_cut; // the log ends within a chunk
	uint64_t damaged_chunks;
};

// The path "-" is stdin.
bool input_open(struct input *input, const char *path, struct error *error);
void input_close(struct input *input);
// The next `size` bytes without consuming them, or as many as there are. Valid until the next call.
struct cursor input_peek(struct input *input, size_t size);
// All that is left, or a cursor with `overrun` if that is more than `most`.
struct cursor input_peek_all(struct input *input, size_t most);
// Whether reading has failed, or gzip has found its stream cut or damaged.
bool input_is_damaged(struct input *input);

static inline void input_skip(struct input *input, size_t size)
{
	input->at += size;
}
