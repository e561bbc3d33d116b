// The sums behind the quality summary.
#include "sampler/pipeline/state.h"

void collector_totals_of_log(const struct collector *collector, uint64_t totals[TOTAL_COUNT])
{
	for (int i = 0; i < TOTAL_COUNT; i++)
		totals[i] = saturating_sub(collector->totals[i], collector->totals_of_earlier_logs[i]);
	totals[TOTAL_CPU_USED] = saturating_sub(totals[TOTAL_CPU_USED], totals[TOTAL_CPU_PAUSED]);
}

void collector_count_pmu_time(struct collector *collector, uint64_t wanted, uint64_t granted)
{
	const struct event_group *group = &collector->options.events.group;
	bool uses_pmu = false;
	for (size_t i = 0; i < group->count; i++)
		uses_pmu |= event_code_uses_pmu(&group->codes[i]);
	// Time on another kind of core is not time without counters.
	if (!uses_pmu || group->kinds.is_partial)
		return;
	collector->totals[TOTAL_PMU_WANTED] += wanted;
	collector->totals[TOTAL_PMU_GRANTED] += granted;
}
