// Churn goes up and down, and a cache levels off. A leak keeps reaching new highs, and hardly ever falls.
#include "report/analysis/growth.h"

#include <math.h>

enum { FEWEST_POINTS = 16, FEWEST_HIGHS = 4, FEWEST_STANDARD_ERRORS = 5 };

struct sum {
	struct growth growth;
	uint32_t count;
	uint64_t step;
	double points[MOST_HEAP_POINTS];
};

// Where it often falls, blocks are being replaced. The two points are then separate samples, and differ by
// chance.
static double error_of_rise(const struct sum *sum, uint32_t first, uint32_t last, uint64_t interval)
{
	uint32_t falls = 0;
	for (uint32_t i = first; i < last; i++)
		falls += sum->points[i + 1] < sum->points[i];
	return falls > (last - first) / 8 ? sqrt((double)interval * (sum->points[first] + sum->points[last])) : 0;
}

// The first eighth is the start-up. What follows the last high may be the program's cleaning up.
static bool keeps_growing(struct sum *sum, uint64_t interval)
{
	uint32_t first = sum->count / 8, last = first, highs = 0;
	double fall = 0, fall_before_last = 0;
	for (uint32_t i = first + 1; i < sum->count; i++) {
		if (sum->points[i] > sum->points[last]) {
			last = i;
			highs++;
			fall_before_last = fall;
		}
		fall = sum->points[last] - sum->points[i] > fall ? sum->points[last] - sum->points[i] : fall;
	}
	double rise = sum->points[last] - sum->points[first],
	       rest = (double)(sum->count - 1 - last) / (sum->count - first);
	sum->growth.bytes = (uint64_t)rise;
	sum->growth.highest = (uint64_t)sum->points[last];
	sum->growth.time = (last - first) * sum->step;
	// A slow leak has few samples, and so may go without one for a while.
	bool lasts = rest < 0.25 || (rest < 0.5 && rest * highs < FEWEST_HIGHS);
	return highs >= FEWEST_HIGHS && lasts && rise > 2 * fall_before_last &&
	       rise > FEWEST_STANDARD_ERRORS * error_of_rise(sum, first, last, interval);
}

static int largest_first(const void *left, const void *right)
{
	const struct growth *a = left, *b = right;
	return a->bytes != b->bytes ? compare_u64(b->bytes, a->bytes) : compare_u64(a->node, b->node);
}

growths_t find_growing_stacks(const struct profile *profile)
{
	ARRAY(struct sum) sums = {0};
	struct map index = {0};
	growths_t growing = {0};
	uint64_t longest = 0;
	array_each (history, &profile->heap.histories) {
		longest = max_u64(longest, history->count * history->step);
		if (history->count < FEWEST_POINTS || !history->node)
			continue;
		uint32_t process = profile->threads.items[history->thread].process;
		struct sum *sum =
		    array_intern(&sums, &index, (uint64_t)process << 32 | history->node, history->line.number,
		                 {{process, history->node, history->line}, history->count, history->step});
		for (size_t i = 0; i < history->count; i++)
			sum->points[i] += history->points[i];
	}
	// Any brief process grows for as long as it lives.
	array_each (sum, &sums)
		if (sum->count * sum->step >= longest / 4 && keeps_growing(sum, profile->heap.interval))
			array_push(&growing, sum->growth);
	array_sort(&growing, largest_first);
	array_free(&sums);
	map_free(&index);
	return growing;
}
