// A log's bytes as a stream, gunzipped if need be, and the reader of each dialect.
#pragma once

#include <zlib.h>

#include "base/containers/bytes.h"
#include "base/containers/cursor.h"
#include "report/model/builder.h"

struct input {
	gzFile file; // NULL if someone else fills the buffer
	bytes_t buffer;
	size_t at;
};

// The next `size` bytes without consuming them, or as many as there are. Valid until the next call.
struct cursor input_peek(struct input *input, size_t size);

static inline void input_skip(struct input *input, size_t size)
{
	input->at += size;
}

// Both start at the magic number. They fail only if nothing can be read, and otherwise mark the profile's
// losses.
bool read_sonde(struct input *input, struct builder *builder, struct error *error);
bool read_mlpd(struct input *input, struct builder *builder, struct error *error);

// For a .sonde log that is still being written, after its file header. Each call takes the chunks that are
// whole, and counts the open waits up to the latest.
struct sonde_reader *sonde_reader_create(struct builder *builder);
void sonde_reader_read(struct sonde_reader *reader, struct input *input);
void sonde_reader_free(struct sonde_reader *reader);
