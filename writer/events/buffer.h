// One thread's events, encoded in order of time.
#pragma once

#include "base/containers/bytes.h"
#include "writer/events/layouts.h"

// Mono's own buffers stay under 64 KB. A compact one gains from being longer.
enum { FULL_EVENT_BUFFER = 60 * 1024, FULL_COMPACT_BUFFER = 500 * 1024 };

struct event_buffer {
	bytes_t payload;
	uint64_t thread;    // as the dialect knows it
	uint64_t time_base; // in the dialect's unit
	struct event_bases bases;
	bool ends_in_counter_values;
};

// An event that is older than the one before takes that one's time.
void event_buffer_put(struct event_buffer *buffer, const struct runtime_event *event);

// For an event whose fields the caller writes.
bytes_t *event_buffer_begin(struct event_buffer *buffer, unsigned code, uint64_t time);
void event_buffer_put_method(struct event_buffer *buffer, uint64_t method);
