// Decodes the events of either dialect, and of Mono's data versions from 13 on.
#pragma once

#include "base/containers/array.h"
#include "base/containers/cursor.h"
#include "writer/events/layouts.h"

struct event_sizes {
	uint64_t count, least, most, bytes;
};

enum { EVENT_CODES = 256, METADATA_KINDS = 8 };

struct decoder {
	void (*take)(void *context, const struct runtime_event *event);
	void *context;
	unsigned version;
	struct event_bases bases;  // the caller sets them for each buffer
	struct event_sizes *sizes; // by code
	uint8_t type_of[EVENT_CODES][METADATA_KINDS];
	const char *fields_of[EVENT_TYPE_COUNT];
	ARRAY(uint64_t) list;
};

// Call after setting the version.
void decoder_prepare(struct decoder *decoder);
// Fails at an event that is unknown or cut short, since none after it can be found. A counter's value is the
// change since the last one, unless `parent` is set.
bool decoder_run(struct decoder *decoder, struct cursor events);
void decoder_free(struct decoder *decoder);
