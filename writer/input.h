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

static inline void input_skip(struct input *input, size_t size)
{
	input->at += size;
}
