#include "sampler/sources/perf_ring/periods.h"

#include <sys/ioctl.h>

#include "base/random.h"
#include "base/system/clock.h"
#include "sampler/target/task_state.h"

enum {
	// A period is kept for this many samples, or for this fraction of the event's samples so far.
	FEWEST_UNTIL_REDRAW = 8,
	REDRAWS_PER_DOUBLING = 256,
	// On a CPU's clock, the progress that a change loses may be another thread's than the next sample's.
	FEWEST_FOR_A_CPU = 64,
	// Sparing redraws get rarer sooner.
	FEWEST_IF_SPARING = 24,
	SPARING_REDRAWS_PER_DOUBLING = 64,
	MOST_FOR_SPARING = 256,
	// Each change interrupts its thread, so they may take only this fraction of the collector's time.
	TIME_PER_RETUNING = 100,
	SAMPLES_OF_HOT_HEIR = 48,
	MOST_HEIRS = 1 << 16,
	// For brief threads the period is halved up to this often, once so many have ended without a sample.
	MOST_HALVINGS = 3,
	FEWEST_MISSED = 4,
	// They count if they could have used this fraction of the time that was sampled.
	SHARE_THAT_COUNTS = 20,
	SAMPLES_UNTIL_CALM = 64,
};

#define SHORTEST_PERIOD (60 * MICROSECOND)

struct clock {
	struct clock_family *family;
	int event;
	uint64_t id;
	uint64_t period, period_before, changed_at;
	uint64_t samples, redraw_at;
	uint64_t progress_lost; // as the period was changed, on average
};

struct clock_family {
	ARRAY(struct clock) clocks;
	unsigned halvings;
	uint64_t exits, missed, samples, sampled_time; // since the halvings were last reviewed
	bool is_busy;
};

static uint64_t draw_around(struct periods *periods, uint64_t period)
{
	return max_u64(period * 6 / 10 + evenly_below(&periods->draws, period * 8 / 10), SHORTEST_PERIOD / 2);
}

uint64_t periods_draw(struct periods *periods)
{
	return draw_around(periods, periods->asked);
}

struct clock_family *periods_add(struct periods *periods, const int *events, size_t count, uint64_t period)
{
	struct clock_family *family = must_new(struct clock_family);
	for (size_t i = 0; i < count; i++)
		array_push(&family->clocks, {family, events[i], .period = period, .redraw_at = FEWEST_UNTIL_REDRAW,
		                             .progress_lost = period / 2});
	array_each (clock, &family->clocks)
		if (ioctl(clock->event, PERF_EVENT_IOC_ID, &clock->id) == 0)
			map_put_pointer(&periods->clocks, clock->id, 0, clock);
	return family;
}

void periods_remove(struct periods *periods, struct clock_family *family)
{
	for (size_t i = periods->busy.count; i > 0 && family->is_busy; i--)
		if (periods->busy.items[i - 1] == family)
			array_remove(&periods->busy, i - 1);
	array_each (clock, &family->clocks)
		map_remove(&periods->clocks, clock->id, 0);
	array_free(&family->clocks);
	free(family);
}

uint64_t periods_present(const struct clock_family *family)
{
	return family->clocks.items[0].period;
}

void periods_free(struct periods *periods)
{
	map_free(&periods->clocks);
	map_free(&periods->inherited);
	array_free(&periods->busy);
}

static void mark_busy(struct periods *periods, struct clock_family *family)
{
	if (!family->is_busy)
		array_push(&periods->busy, family);
	family->is_busy = true;
}

// Events of its own would add to the cost of each switch, and so many switches break any rhythm.
static bool switches_very_often(const struct ring_record *record)
{
	struct schedule schedule = {0};
	return task_read_schedule(&(struct task_files){record->pid, record->tid, -1, -1}, &(int){0}, &schedule) &&
	       schedule.running < schedule.slices * SHORTEST_PERIOD;
}

// An event gives no sample for the time after its last one, which is half a period on average.
static uint64_t weigh_inherited(struct periods *periods, const struct ring_record *record)
{
	if (periods->inherited.count == MOST_HEIRS)
		map_free(&periods->inherited);
	uint64_t before = map_get(&periods->inherited, record->sample.stream, 0);
	map_put(&periods->inherited, record->sample.stream, 0, before + 1);
	if (!periods->wants_renewal && (before + 1) % SAMPLES_OF_HOT_HEIR == 0)
		periods->wants_renewal = !switches_very_often(record);
	return record->sample.period + (before ? 0 : record->sample.period / 2);
}

// The kernel goes on reporting the period that the event was opened with.
static uint64_t weigh_own(struct clock *clock, const struct ring_record *record)
{
	if (record->time < clock->changed_at)
		return clock->period_before;
	uint64_t weight = clock->period + clock->progress_lost;
	clock->progress_lost = 0;
	clock->samples++;
	return weight;
}

uint64_t periods_weigh(struct periods *periods, const struct ring_record *sample)
{
	struct clock *clock = map_get_pointer(&periods->clocks, sample->source, 0);
	if (!clock)
		return sample->sample.period;
	uint64_t weight =
	    sample->sample.stream == sample->source ? weigh_own(clock, sample) : weigh_inherited(periods, sample);
	clock->family->samples++;
	clock->family->sampled_time += weight;
	mark_busy(periods, clock->family);
	return weight;
}

void periods_note_exit(struct periods *periods, const struct ring_record *exit, bool was_sampled)
{
	struct clock *clock = map_get_pointer(&periods->clocks, exit->source, 0);
	if (!clock)
		return;
	clock->family->exits++;
	clock->family->missed += !was_sampled;
	mark_busy(periods, clock->family);
}

// Says whether they have changed.
static bool review_halvings(struct periods *periods, struct clock_family *family)
{
	unsigned before = family->halvings;
	uint64_t period = periods->asked >> before, least = family->sampled_time / SHARE_THAT_COUNTS;
	if (family->missed >= FEWEST_MISSED && family->missed * period / 2 > least)
		family->halvings += before < MOST_HALVINGS && period / 2 >= SHORTEST_PERIOD;
	else if (family->samples < SAMPLES_UNTIL_CALM)
		return false;
	else if (family->exits * periods->asked / 2 < least)
		family->halvings = 0;
	family->exits = family->missed = family->samples = family->sampled_time = 0;
	if (family->halvings && !periods->has_seen_brief_threads)
		periods->has_seen_brief_threads = periods->wants_renewal = true;
	return family->halvings != before;
}

static uint64_t samples_until_redraw(const struct periods *periods, uint64_t so_far)
{
	uint64_t fewest = periods->is_of_cpus ? FEWEST_FOR_A_CPU : FEWEST_UNTIL_REDRAW;
	if (periods->redraws_sparingly)
		fewest = max_u64(min_u64(so_far / SPARING_REDRAWS_PER_DOUBLING, MOST_FOR_SPARING), FEWEST_IF_SPARING);
	return max_u64(so_far / REDRAWS_PER_DOUBLING, fewest);
}

static void redraw(struct periods *periods, struct clock *clock)
{
	uint64_t period = draw_around(periods, periods->asked >> clock->family->halvings);
	if (ioctl(clock->event, PERF_EVENT_IOC_PERIOD, &period))
		return;
	clock->progress_lost = clock->progress_lost ? period / 2 : clock->period / 2;
	clock->period_before = clock->period;
	clock->period = period;
	clock->changed_at = clock_now();
	clock->redraw_at = clock->samples + samples_until_redraw(periods, clock->samples);
}

void periods_retune(struct periods *periods)
{
	uint64_t start = clock_now();
	if (start < periods->next_retuning || !periods->busy.count)
		return;
	uint64_t effort = clock_read(CLOCK_THREAD_CPUTIME_ID);
	array_each (item, &periods->busy) {
		struct clock_family *family = *item;
		// Brief threads that all had one period would be sampled at the same few moments of their lives.
		bool redraws_all = review_halvings(periods, family) || (family->halvings && family->exits);
		array_each (clock, &family->clocks)
			if (redraws_all || clock->samples >= clock->redraw_at)
				redraw(periods, clock);
		family->is_busy = false;
	}
	periods->busy.count = 0;
	periods->next_retuning = start + (clock_read(CLOCK_THREAD_CPUTIME_ID) - effort) * TIME_PER_RETUNING;
}
