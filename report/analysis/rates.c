#include "report/analysis/rates.h"

#include <string.h>

#include "base/text.h"

// The earliest rule that applies wins. A '*' at the start stands for the same text in both names.
static const struct {
	const char *numerator, *denominator;
	struct rate rate;
} rules[] = {
    {"instructions", "cycles", {0, 1, "instructions_per_cycle", "IPC", "instructions a cycle", false}},
    {"cycles", "task-clock", {0, 1, "gigahertz", "GHz", "GHz", false}},
    {"cache-misses", "cache-references", {0, 1, "miss_rate", "Missed", "of cache references", true}},
    {"branch-misses", "branches", {0, 1, "miss_rate", "Missed", "of branches", true}},
    {"*-misses", "*s", {0, 1, "miss_rate", "Missed", "of those accesses", true}},
    {"*-misses", "instructions", {0, 1000, "per_thousand_instructions", "MPKI", "in 1000 instructions", false}},
    {"stalled-cycles-frontend", "cycles", {0, 1, "share_of_cycles", "Stalled", "of cycles", true}},
    {"stalled-cycles-backend", "cycles", {0, 1, "share_of_cycles", "Stalled", "of cycles", true}},
    {"*", "task-clock", {0, SECOND, "per_cpu_second", "A second", "a second of CPU time", false}},
    {"*", "cpu-clock", {0, SECOND, "per_cpu_second", "A second", "a second of CPU time", false}},
};

// ":u", ":k" or "".
static const char *levels_of(const char *event)
{
	size_t length = strlen(event);
	return event + length - (text_ends_with(event, ":u") || text_ends_with(event, ":k") ? 2 : 0);
}

bool rate_of(const char *const *events, size_t count, size_t numerator, struct rate *rate)
{
	const char *name = events[numerator], *levels = levels_of(name);
	size_t length = (size_t)(levels - name);
	for (size_t i = 0; i < COUNT_OF(rules) && !event_counts_time(name); i++) {
		const char *ending = rules[i].numerator + (*rules[i].numerator == '*'), *other = rules[i].denominator;
		size_t stem = saturating_sub(length, strlen(ending));
		if ((stem && ending == rules[i].numerator) || length < strlen(ending) ||
		    strncmp(name + stem, ending, strlen(ending)) != 0)
			continue;
		char wanted[256];
		snprintf(wanted, sizeof wanted, "%.*s%s%s", *other == '*' ? (int)stem : 0, name,
		         other + (*other == '*'), event_counts_time(other) ? "" : levels);
		for (size_t denominator = 0; denominator < count; denominator++) {
			if (strcmp(events[denominator], wanted) == 0) {
				*rate = rules[i].rate;
				rate->denominator = denominator;
				return true;
			}
		}
	}
	return false;
}

double rate_value(const struct rate *rate, double numerator, double denominator)
{
	return numerator * rate->scale / denominator;
}

struct short_text rate_format(const struct rate *rate, double numerator, double denominator)
{
	struct short_text result = {"-"};
	if (denominator <= 0)
		return result;
	double value = rate_value(rate, numerator, denominator);
	if (!rate->is_share && value >= 100 && value < 1e18)
		return format_count((uint64_t)(value + 0.5));
	snprintf(result.text, sizeof result.text, rate->is_share ? "%.2f%%" : "%.2f",
	         rate->is_share ? 100 * value : value);
	return result;
}
