#include "report/text/format.h"

#include <inttypes.h>
#include <string.h>

#include "base/text.h"

struct short_text format_time(uint64_t ns)
{
	struct short_text result = {"-"};
	if (ns >= 1000 * SECOND)
		snprintf(result.text, sizeof result.text, "%.0f s", (double)ns / SECOND);
	else if (ns >= SECOND - MILLISECOND / 2)
		snprintf(result.text, sizeof result.text, "%.2f s", (double)ns / SECOND);
	else if (ns)
		snprintf(result.text, sizeof result.text, "%.*f ms", ns < 10 * MILLISECOND, (double)ns / MILLISECOND);
	return result;
}

struct short_text format_count(uint64_t count)
{
	struct short_text result = {""};
	char digits[24], *out = result.text;
	int length = snprintf(digits, sizeof digits, "%" PRIu64, count);
	for (int i = 0; i < length; i++) {
		if (i && (length - i) % 3 == 0)
			*out++ = ',';
		*out++ = digits[i];
	}
	return result;
}

struct short_text format_bytes(uint64_t bytes)
{
	static const char *const units[] = {"B", "KB", "MB", "GB", "TB"};
	struct short_text result;
	double number = (double)bytes;
	size_t unit = 0;
	for (; number >= 999.5 && unit + 1 < COUNT_OF(units); unit++)
		number /= 1000;
	snprintf(result.text, sizeof result.text, "%.*f %s",
	         !unit || number >= 99.95 ? 0
	         : number >= 9.995        ? 1
	                                  : 2,
	         number, units[unit]);
	return result;
}

bool event_counts_time(const char *event)
{
	return text_starts_with(event, "task-clock") || text_starts_with(event, "cpu-clock");
}

bool weighs_time(const struct profile *profile, size_t event)
{
	return profile->mode != MODE_EVENT || profile->weight == WEIGHT_LOCK_WAITS ||
	       (profile->event_is_time && !event) || event_counts_time(profile->events.items[event]);
}

struct short_text format_weight(const struct profile *profile, size_t event, uint64_t weight)
{
	if (weight_is_bytes(profile->weight) && !event)
		return format_bytes(weight);
	return weighs_time(profile, event) || !weight ? format_time(weight) : format_count(weight);
}

int weight_width(const struct profile *profile)
{
	uint64_t all = profile_weight(profile);
	return (int)max_u64(strlen(format_weight(profile, 0, all).text), 9);
}

struct short_text format_share(uint64_t part, uint64_t whole)
{
	struct short_text result;
	double percent = whole ? 100.0 * (double)part / (double)whole : 0;
	snprintf(result.text, sizeof result.text, "%.1f%%", part < whole && percent > 99.9 ? 99.9 : percent);
	return result;
}

const char *weight_unit(const struct profile *profile)
{
	return weighs_time(profile, 0)            ? "ns"
	       : weight_is_bytes(profile->weight) ? "bytes"
	                                          : profile->events.items[0];
}
