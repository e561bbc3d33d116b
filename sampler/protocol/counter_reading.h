// One counter at one moment, as a source gives it.
#pragma once

#include "writer/events/events.h"

// What the log gets of it.
enum counter_kind {
	COUNTER_PLAIN,
	COUNTER_RATE,       // the value is a running total, whose growth in a second is logged
	COUNTER_TIME_SHARE, // the value is a running total of ns, whose growth is logged in percent of the time
	COUNTER_UNAVAILABLE,
};

struct counter_reading {
	const char *category; // NULL for one of the runtime's sections
	const char *name;
	enum counter_kind kind;
	uint32_t traits;
	double value;
	// In place of `value`, for one of the runtime's own counters.
	uint32_t section;
	enum counter_type type;
	uint64_t bits;
	const char *text;
};

struct counter_sink {
	void (*take)(struct counter_sink *sink, const struct counter_reading *reading);
};

static inline void counter_report(struct counter_sink *sink, const char *category, const char *name,
                                  enum counter_kind kind, uint32_t unit, double value)
{
	sink->take(sink, &(struct counter_reading){category, name, kind, unit | VARIANCE_VARIABLE, value});
}

// More often at first, so that a brief program has a timeline too.
static inline uint64_t counter_interval(uint64_t age)
{
	return min_u64(max_u64(age / 8, SECOND / 10), SECOND);
}
