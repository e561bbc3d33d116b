// What to sample and where to write it, and the option string of Mono's log profiler.
#pragma once

#include "base/error.h"
#include "pmu/events/event.h"
#include "sampler/options/trace_settings.h"
#include "writer/vocabulary.h"

enum {
	DEFAULT_MAX_FRAMES = 2048,
	HIGHEST_FREQUENCY = 20000,
	DEFAULT_HEAP_INTERVAL = 512 << 10,
	LARGEST_HEAP_INTERVAL = 1 << 30
};

struct options {
	bool sample;
	enum profile_mode mode;
	uint64_t frequency;
	uint64_t max_frames;
	uint64_t max_samples;         // waiting for the collector; 0 for no limit
	uint64_t heap_interval;       // the mean of the bytes between heap samples, or 0 for none
	struct sampled_events events; // in MODE_EVENT
	struct trace_settings trace;
	bool zip, report, help, has_port, has_frequency;
	uint64_t port; // 0 for any
	char *output;  // as typed, or NULL; options_free releases it
};

extern const char options_usage[];

// Those of `sonde record`.
struct options options_default(void);

// Parses "NAME:ITEM,ITEM". An item that is wrong gets a line through `warn`, and is left out.
struct options options_parse(const char *text, void (*warn)(const char *line));
// Makes ready the event that `sample=EVENT` named. If it cannot be had, the mode becomes MODE_CPU, and the
// error says why.
void options_settle_event(struct options *options, enum log_dialect dialect, struct error *error);
void options_free(struct options *options);

static inline uint64_t options_period(const struct options *options)
{
	return SECOND / options->frequency;
}
