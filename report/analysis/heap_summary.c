#include "report/analysis/heap_summary.h"

#include <math.h>

#include "report/text/format.h"

static char *describe_sums(const struct profile *profile)
{
	const struct heap_summary *heap = &profile->heap;
	const char *hint = profile->weight ? "" : "; --event alloc, live or peak shows by whom";
	if (heap->is_of_several_logs)
		return must_format("%s allocated in %s blocks%s", format_bytes(heap->allocated.bytes).text,
		                   format_count(heap->allocated.objects).text, hint);
	return must_format("%s allocated in %s blocks; %s live at the peak (%s), and %s %s%s",
	                   format_bytes(heap->allocated.bytes).text, format_count(heap->allocated.objects).text,
	                   format_bytes(heap->peak).text, format_time(max_u64(heap->peak_time, 1)).text,
	                   format_bytes(heap->live.bytes).text,
	                   heap->ended_processes > 1 ? "in all, as each process ended" : "at the end", hint);
}

// An estimate's variance is at most its bytes times the interval.
static char *describe_sampling(const struct profile *profile)
{
	uint64_t interval = profile->heap.interval,
	         shown = profile->weight == WEIGHT_OBJECTS ? 0 : profile_weight(profile);
	struct short_text samples = format_count(profile->totals[TOTAL_HEAP_SAMPLES]);
	double margin = shown ? 1.96 * sqrt((double)interval / (double)shown) : 1;
	if (interval == 1)
		return must_format("%s, of every allocation", samples.text);
	if (margin < 0.5)
		return must_format("%s, one for about every %s; by chance, the total may be off by up to %.1f%%",
		                   samples.text, format_bytes(interval).text, 100 * margin);
	return must_format(
	    "%s, one for about every %s; for sums of less than a few of those, lower --heap-interval", samples.text,
	    format_bytes(interval).text);
}

static char *describe_resident(const struct profile *profile)
{
	const __auto_type resident = &profile->heap.resident;
	uint64_t explained = min_u64(resident->live, resident->anonymous);
	char *rest = resident->live > resident->all + resident->all / 4
	                 ? must_format("%s is live, so much of that is untouched or swapped out",
	                               format_bytes(resident->live).text)
	                 : must_format("%s is files and shared memory, with sonde's buffer, and %s is stacks, "
	                               "static data and what allocators keep",
	                               format_bytes(resident->all - resident->anonymous).text,
	                               format_bytes(resident->anonymous - explained).text);
	char *text = must_format("%s at its largest (%s, %s), of which the live heap explains %s; %s",
	                         format_bytes(resident->all).text, profile->processes.items[resident->process].name,
	                         format_time(max_u64(resident->time, 1)).text,
	                         format_share(explained, resident->all).text, rest);
	free(rest);
	return text;
}

void heap_add_summary(quality_t *lines, const struct profile *profile)
{
	array_push(lines, {"Heap", describe_sums(profile)});
	if (profile->weight)
		array_push(lines, {"Samples", describe_sampling(profile)});
	if (profile->heap.resident.all)
		array_push(lines, {"RSS", describe_resident(profile)});
}
