// What one event's count means beside another's: instructions a cycle, miss rates, events a second.
#pragma once

#include "report/text/format.h"

struct rate {
	size_t denominator; // an index among the events
	double scale;
	const char *key;     // for JSON
	const char *heading; // of a column
	const char *words;   // that follow the number
	bool is_share;
};

// Events go by their generic names. Gives false if none of them goes with this one.
bool rate_of(const char *const *events, size_t count, size_t numerator, struct rate *rate);
// The denominator must not be 0.
double rate_value(const struct rate *rate, double numerator, double denominator);
// "-" if the denominator is 0.
struct short_text rate_format(const struct rate *rate, double numerator, double denominator);
