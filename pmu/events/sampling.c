// How often a group of events triggers a sample.
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/system/files.h"
#include "base/text.h"
#include "pmu/core_kinds.h"
#include "pmu/events/event.h"
#include "pmu/events/generic_events.h"

// Of an event that sonde knows nothing about. Guessing high costs detail, and guessing low slows the program.
#define UNKNOWN_RATE UINT64_C(1000000000)
#define SHORTEST_CLOCK_PERIOD (50 * MICROSECOND)

static bool is_prime(uint64_t number)
{
	for (uint64_t divisor = 2; divisor * divisor <= number; divisor++)
		if (number % divisor == 0)
			return false;
	return true;
}

// With a round period, a loop that has the same few events in each turn is always caught at the same one.
static uint64_t out_of_step(uint64_t period)
{
	enum { SMALLEST_PRIME = 7 };
	if (period <= SMALLEST_PRIME / 2)
		return 1;
	for (period = max_u64(period, SMALLEST_PRIME); !is_prime(period);)
		period++;
	return period;
}

// 0 leaves it to the kernel.
static uint64_t choose_period(const struct event_code *code, const struct sampling_wish *wish)
{
	const struct generic_event *generic = generic_event_of(code);
	uint64_t rate = generic ? generic->usual_rate : event_code_uses_pmu(code) ? UNKNOWN_RATE : 1;
	uint64_t period = wish->period ? wish->period : rate / wish->frequency;
	// A microsecond is the least that keeps a clock out of step.
	if (event_is_clock(code))
		return out_of_step(max_u64(period, SHORTEST_CLOCK_PERIOD) / MICROSECOND) * MICROSECOND;
	bool adapts = !wish->period && !wish->needs_period && (wish->has_frequency || event_code_uses_pmu(code));
	return adapts ? 0 : out_of_step(period);
}

static uint64_t highest_frequency(void)
{
	char text[32];
	uint64_t most;
	read_small_file(text, sizeof text, "/proc/sys/kernel/perf_event_max_sample_rate");
	return text_to_number(text, &most) ? most : UINT64_MAX;
}

// On AMD, a precise event moves to IBS, which is another PMU and cannot lead the core's counters.
static bool settle_group(struct sampled_events *plan, struct error *error)
{
	struct event_group *group = &plan->group;
	if (!group->kinds.count)
		return fail(error, "no kind of core has all of these events; name fewer");
	uint64_t *level = &group->codes[0].precise_level, asked = *level;
	int failure;
	while ((failure = event_group_try(group, EVENT_SAMPLED)) && *level)
		--*level;
	if (failure)
		return fail(error,
		            "this machine cannot count these events together (%s); name fewer, or use 'sonde stat', "
		            "where they take turns",
		            strerror(failure));
	if (*level != asked && !plan->list[0].has_chosen_precision)
		return fail(error,
		            "this machine cannot count other events beside '%s' at that precision; leave out the :p",
		            plan->list[0].name);
	plan->list[0].code.precise_level = *level;
	return true;
}

bool sampling_plan(const struct event *events, size_t count, const struct sampling_wish *wish,
                   struct sampled_events *plan, struct error *error)
{
	if (count > MOST_GROUPED_EVENTS)
		return fail(error, "at most %d events can be read at each sample; 'sonde stat' counts any number",
		            MOST_GROUPED_EVENTS);
	struct event_group *group = &plan->group;
	*group =
	    (struct event_group){.count = count, .kinds.count = 1, .period = choose_period(&events[0].code, wish)};
	group->frequency = group->period ? 0 : min_u64(wish->frequency, highest_frequency());
	plan->unit = wish->period && !event_is_clock(&events[0].code) ? wish->period : max_u64(group->period, 1);
	for (size_t i = 0; i < count; i++) {
		struct event *event = memcpy(&plan->list[i], &events[i], sizeof *event);
		if (wish->avoids_kernel && !event->code.excludes_kernel) {
			if (event_needs_kernel(&event->code) || event->code.excludes_user)
				return fail(error,
				            "the agent cannot sample '%s' here, since it happens in the kernel; use 'sonde "
				            "record --engine ring'",
				            event->name);
			event->code.excludes_kernel = event->is_user_only = true;
		}
		if (!event_check(event, i ? EVENT_COUNTED : EVENT_SAMPLED, error))
			return false;
		group->codes[i] = event->code;
		group->kinds = core_kinds_shared(group->kinds, event->kinds);
	}
	return settle_group(plan, error);
}

struct event_group sampling_group_for_ring(const struct sampled_events *plan)
{
	struct event_group group = plan->group;
	if (plan->list[0].has_chosen_precision)
		group.codes[0].precise_level = 0;
	return group;
}

static const char *describe_kinds(const struct core_kinds *kinds)
{
	if (kinds->is_partial)
		return kinds->count > 1 ? ", on some kinds of core only" : ", on one kind of core only";
	return kinds->count > 1 ? ", on each kind of core" : "";
}

char *sampling_describe(const struct sampled_events *plan)
{
	const struct event_group *group = &plan->group;
	char pace[64], precision[32] = "";
	if (group->period == 1)
		snprintf(pace, sizeof pace, "each time");
	else if (group->period)
		snprintf(pace, sizeof pace, "every %" PRIu64 "%s", group->period,
		         event_is_clock(&group->codes[0]) ? " ns" : "");
	else
		snprintf(pace, sizeof pace, "about %" PRIu64 " times a second", group->frequency);
	if (event_code_uses_pmu(&group->codes[0]))
		snprintf(precision, sizeof precision, ", at precise level %" PRIu64, group->codes[0].precise_level);
	return must_format("%s sampled %s%s%s%s", plan->list[0].name, pace, precision,
	                   plan->list[0].is_user_only ? ", in user code only" : "", describe_kinds(&group->kinds));
}
