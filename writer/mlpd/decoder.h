// Decodes the header and buffers of an .mlpd log, whether Mono wrote it or sonde did.
#pragma once

#include "writer/events/layouts.h"
#include "writer/input.h"

struct mlpd_header {
	unsigned major, minor, version;
	char *options, *architecture, *system; // printable; the caller frees them
	uint64_t date, clock_cost, pid, port;
};

struct mlpd_buffer {
	uint64_t thread;
	struct cursor events; // for writer/events/decoder.h; valid until the next buffer is decoded
};

bool mlpd_decode_header(struct input *input, struct mlpd_header *header, struct error *error);
// Moves on to the next whole buffer, and sets the bases for its events. Gives false at the end of the input.
bool mlpd_decode_buffer(struct input *input, struct mlpd_buffer *buffer, struct event_bases *bases,
                        struct log_loss *loss);
