// Tells the drift that all functions share from a change in one, and both from noise.
#include <math.h>
#include <string.h>

#include "report/diff/diff.h"

// The chance of any wrong verdict, over all comparisons together.
#define CHANCE 0.05
// Past this share of noise, more samples give a function no more weight in the drift. So a function that takes
// most of the time cannot pass its own change off as drift.
#define NOISE_OF_ANY_FUNCTION 0.1
// A shared machine gets slower by less than this from one recording to the next.
#define LARGEST_DRIFT 1.6
enum { FEWEST_TO_COMPARE = 20, FEWEST_FOR_DRIFT = 30, MOST_DROPPED = 16 };

// How slow the machine was in each run, as weighted sums over the reference functions.
struct pace {
	double *of_run[SIDES];
	double weight;
	double variance[SIDES]; // from sampling error alone
};

static void add_to_pace(const struct diff *diff, struct pace *pace, const struct compared *item, double sign)
{
	pace->weight += sign * item->drift_weight;
	for (int side = 0; side < SIDES && item->drift_weight > 0; side++) {
		pace->variance[side] += sign * item->drift_weight * item->drift_weight / item->samples[side];
		for (size_t run = 0; run < diff->runs[side]; run++)
			pace->of_run[side][run] +=
			    sign * item->drift_weight * item->weights[side].items[run] / item->mean[BEFORE];
	}
}

// `sampling_variance` is the least variance that each mean can have. A few runs may agree more closely by luck.
static struct change change_of(const struct estimate sides[SIDES], const double sampling_variance[SIDES],
                               double chance, double normal_t)
{
	struct change change = {sides[BEFORE].mean > 0 ? sides[AFTER].mean / sides[BEFORE].mean : INFINITY};
	if (sides[BEFORE].count < 2 || sides[AFTER].count < 2 || chance <= 0)
		return change;
	struct interval by_runs = interval_of_ratio(
	    sides[AFTER], sides[BEFORE], student_t(chance, degrees_of_freedom(sides[AFTER], sides[BEFORE])));
	struct interval by_samples =
	    interval_of_ratio((struct estimate){sides[AFTER].mean, sampling_variance[AFTER]},
	                      (struct estimate){sides[BEFORE].mean, sampling_variance[BEFORE]}, normal_t);
	change.interval = (struct interval){fmin(by_runs.low, by_samples.low), fmax(by_runs.high, by_samples.high)};
	change.verdict = change.interval.low > 1    ? VERDICT_SLOWER
	                 : change.interval.high < 1 ? VERDICT_FASTER
	                                            : VERDICT_NO_CHANGE;
	return change;
}

static bool can_be_compared(const struct compared *item)
{
	return item->samples[BEFORE] + item->samples[AFTER] >= FEWEST_TO_COMPARE;
}

struct judging {
	struct diff *diff;
	struct pace pace;
	double chance, normal_t;
};

// Against the pace of the other functions, or as it stands if `pace` is NULL.
static struct change judge(const struct judging *judging, const struct compared *item, struct pace *pace)
{
	const struct diff *diff = judging->diff;
	struct estimate sides[SIDES];
	double sampling_variance[SIDES], all_samples = item->samples[BEFORE] + item->samples[AFTER];
	bool leaves_itself_out = pace && item->drift_weight > 0 && pace->weight > item->drift_weight * 1.001;
	if (leaves_itself_out)
		add_to_pace(diff, pace, item, -1);
	for (int side = 0; side < SIDES; side++) {
		double *values = must_memdup(item->weights[side].items, diff->runs[side] * sizeof *values);
		for (size_t run = 0; run < diff->runs[side] && pace; run++)
			values[run] /= fmax(pace->of_run[side][run] / pace->weight, 0.01);
		sides[side] = estimate_of(values, diff->runs[side]);
		free(values);
	}
	for (int side = 0; side < SIDES; side++) {
		double mean = sides[side].mean, one_sample = item->samples[side] > 0 ? mean / item->samples[side]
		                                                                     : sides[!side].mean / all_samples;
		sampling_variance[side] =
		    fmax(mean, one_sample) * one_sample +
		    (pace ? mean * mean * pace->variance[side] / (pace->weight * pace->weight) : 0);
	}
	if (leaves_itself_out)
		add_to_pace(diff, pace, item, 1);
	return change_of(sides, sampling_variance, can_be_compared(item) ? judging->chance : 0, judging->normal_t);
}

static double growth(const struct compared *item)
{
	return log(item->mean[AFTER] / item->mean[BEFORE]);
}

static int by_growth(const void *left, const void *right)
{
	double a = growth(*(struct compared *const *)left), b = growth(*(struct compared *const *)right);
	return (a > b) - (a < b);
}

static double variance_of_counts(const struct compared *item)
{
	return 1 / item->samples[BEFORE] + 1 / item->samples[AFTER];
}

// The drift is estimated from reference functions: those that changed about as much as the median function.
static void choose_references(struct diff *diff)
{
	ARRAY(struct compared *) references = {0};
	double all = 0;
	array_each (item, &diff->items) {
		if (!item->is_region && fmin(item->samples[BEFORE], item->samples[AFTER]) >= FEWEST_FOR_DRIFT) {
			all += item->drift_weight =
			    1 / (variance_of_counts(item) + NOISE_OF_ANY_FUNCTION * NOISE_OF_ANY_FUNCTION);
			array_push(&references, item);
		}
	}
	array_sort(&references, by_growth);
	size_t middle = 0;
	for (double below = 0;
	     middle + 1 < references.count && (below += references.items[middle]->drift_weight) < all / 2;)
		middle++;
	size_t count = 0;
	array_each (item, &references) {
		if (fabs(growth(*item) - growth(references.items[middle])) >
		    NOISE_OF_ANY_FUNCTION + 2 * sqrt(variance_of_counts(*item)))
			(*item)->drift_weight = 0;
		count += (*item)->drift_weight > 0;
	}
	// A single function cannot show a common drift.
	diff->drift_functions = count > 1 ? count : 0;
	array_free(&references);
}

// A reference function with a small but significant change of its own would bias the drift.
static bool drop_worst_reference(struct judging *judging)
{
	enum { MOST_TRIED = 32 };
	struct compared *worst = NULL;
	double largest = 0;
	size_t tried = 0;
	array_each (item, &judging->diff->items) {
		struct change change = item->drift_weight > 0 && tried++ < MOST_TRIED
		                           ? judge(judging, item, &judging->pace)
		                           : (struct change){1};
		if (change.verdict >= VERDICT_FASTER && fabs(log(change.ratio)) > largest) {
			largest = fabs(log(change.ratio));
			worst = item;
		}
	}
	if (!worst || judging->diff->drift_functions <= 2)
		return false;
	add_to_pace(judging->diff, &judging->pace, worst, -1);
	worst->drift_weight = 0;
	judging->diff->drift_functions--;
	return true;
}

static void find_drift(struct judging *judging)
{
	struct diff *diff = judging->diff;
	struct pace *pace = &judging->pace;
	choose_references(diff);
	if (!diff->drift_functions)
		return;
	array_each (item, &diff->items)
		add_to_pace(diff, pace, item, 1);
	for (int i = 0; i < MOST_DROPPED && drop_worst_reference(judging); i++)
		;
	struct estimate sides[SIDES];
	double sampling_variance[SIDES];
	for (int side = 0; side < SIDES; side++) {
		sides[side] = estimate_of(pace->of_run[side], diff->runs[side]);
		sampling_variance[side] = pow(sides[side].mean / pace->weight, 2) * pace->variance[side];
	}
	diff->drift = change_of(sides, sampling_variance, CHANCE, student_t(CHANCE, INFINITY));
}

static void compute_means(const struct diff *diff, struct compared *item)
{
	for (int side = 0; side < SIDES; side++) {
		while (item->weights[side].count < diff->runs[side])
			array_push(&item->weights[side], 0);
		item->mean[side] = estimate_of(item->weights[side].items, diff->runs[side]).mean;
	}
}

static int most_significant_first(const void *left, const void *right)
{
	const struct compared *a = left, *b = right;
	int rank_of_a = a->fails + (a->change.verdict >= VERDICT_FASTER ? (int)a->change.verdict : 0),
	    rank_of_b = b->fails + (b->change.verdict >= VERDICT_FASTER ? (int)b->change.verdict : 0);
	double size_of_a = a->mean[BEFORE] + a->mean[AFTER], size_of_b = b->mean[BEFORE] + b->mean[AFTER];
	return rank_of_a != rank_of_b   ? rank_of_b - rank_of_a
	       : size_of_a != size_of_b ? (size_of_a < size_of_b ? 1 : -1)
	                                : strcmp(a->name, b->name);
}

static void sort_items(struct diff *diff)
{
	array_sort(&diff->items, most_significant_first);
	array_each (item, &diff->items) {
		struct text_key key = map_key_of_text(item->name, item->is_region);
		map_put(&diff->index, key.key, key.subkey, (uint64_t)(item - diff->items.items) + 1);
	}
}

// No machine gets twice as fast by itself. Then the others were improved, and this one may only have stayed
// behind.
static bool is_own_growth(const struct diff *diff, const struct compared *item)
{
	return !diff->drift_functions || diff->drift.ratio > 0.5 ||
	       item->mean[AFTER] > item->mean[BEFORE] * (1 + diff->threshold);
}

// An equal slowdown of all functions cannot be told from drift, unless it is larger than LARGEST_DRIFT.
static void judge_total(struct diff *diff)
{
	const struct change *change = &diff->total.change;
	double allowed = 1 + diff->threshold;
	if (diff->threshold < 0 || diff->is_relative || diff->failures || change->ratio <= allowed)
		return;
	bool is_programs_own = diff->is_absolute || !diff->drift_functions || change->ratio > LARGEST_DRIFT;
	diff->total.fails = is_programs_own && change->verdict == VERDICT_SLOWER;
	diff->is_total_in_doubt = !diff->total.fails && change->verdict &&
	                          (change->interval.low > allowed || change->ratio > LARGEST_DRIFT);
	diff->failures += diff->total.fails;
}

void diff_judge(struct diff *diff)
{
	struct judging judging = {diff, .chance = CHANCE, .normal_t = student_t(CHANCE, INFINITY)};
	compute_means(diff, &diff->total);
	diff->total.change = judge(&judging, &diff->total, NULL);
	array_each (item, &diff->items) {
		compute_means(diff, item);
		diff->comparisons += can_be_compared(item);
	}
	sort_items(diff);
	judging.chance = CHANCE / (double)max_u64(diff->comparisons, 1);
	judging.normal_t = student_t(judging.chance, INFINITY);
	for (int side = 0; side < SIDES; side++)
		judging.pace.of_run[side] = must_calloc(diff->runs[side], sizeof(double));
	find_drift(&judging);
	array_each (item, &diff->items) {
		item->change =
		    judge(&judging, item, diff->is_absolute || !diff->drift_functions ? NULL : &judging.pace);
		item->fails = diff->threshold >= 0 && item->change.verdict == VERDICT_SLOWER &&
		              item->change.ratio > 1 + diff->threshold && is_own_growth(diff, item);
		diff->failures += item->fails;
	}
	for (int side = 0; side < SIDES; side++)
		free(judging.pace.of_run[side]);
	sort_items(diff);
	judge_total(diff);
}
