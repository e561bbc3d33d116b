// Numbers as people read them. Each result lives until the end of the calling statement.
#pragma once

#include <stdio.h>

#include "report/model/profile.h"

struct short_text {
	char text[32];
};

struct short_text format_time(uint64_t ns);
struct short_text format_count(uint64_t count);
// In powers of 1000.
struct short_text format_bytes(uint64_t bytes);
// To one decimal, which shows 100% only for the whole.
struct short_text format_share(uint64_t part, uint64_t whole);

static inline const char *plural(uint64_t count)
{
	return count == 1 ? "" : "s";
}

bool event_counts_time(const char *event);
// Outside MODE_EVENT, event 0 is time.
bool weighs_time(const struct profile *profile, size_t event);
// As JSON names it.
const char *weight_unit(const struct profile *profile);
// A time or a count, as that event has it.
struct short_text format_weight(const struct profile *profile, size_t event, uint64_t weight);
// How wide a column of those has to be.
int weight_width(const struct profile *profile);
