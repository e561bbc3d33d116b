// The other side's time off the CPU is known as stretches, which count for as long as they overlap the wait. It
// ran for the rest, which is divided among its samples from within the wait. One from outside is never used,
// since there it was doing something else.
#include "report/waits/chains.h"

#include "report/waits/parties.h"

enum { LONGEST_CHAIN = 16, MOST_LINKS = 1 << 22 };
#define MOST_STEPS (UINT64_C(1) << 30)
// A thread that runs for longer than this gets a sample, even on the kernel's slowest tick.
#define LONGEST_UNSAMPLED (20 * MILLISECOND)

struct timeline {
	size_t first, end; // among the samples
	uint64_t begins, ends;
};

struct tracer {
	struct profile *profile;
	party_index_t parties;
	struct timeline *timelines; // by thread
	uint32_t *longest_so_far;   // by sample: its thread's stretch up to there that ends last, from 1, or 0
	struct map links, last_running;
	uint64_t steps;
	piece_visitor *visit;
	void *context;
	const struct sample *wait;
	uint64_t time; // up to which that has been visited
};

struct span {
	uint64_t from, to;
};

static bool is_running(const struct tracer *tracer, const struct sample *sample)
{
	return tracer->profile->rows.items[sample->row].state == STATE_RUNNING;
}

static struct span span_of(const struct sample *sample)
{
	uint64_t from = min_u64(sample->time, LARGEST_WEIGHT);
	return (struct span){from, from + sample->weight};
}

static struct span overlap(struct span a, struct span b)
{
	uint64_t from = max_u64(a.from, b.from);
	return (struct span){from, max_u64(from, min_u64(a.to, b.to))};
}

// Any signal to any of its process's threads, as a sample's, wakes a thread that polls a signalfd, and so does
// a timer's. It then waits on, so the pieces before the last are for the same waker.
static void join_broken_waits(struct profile *profile)
{
	enum { MOST_SAMPLES_BETWEEN = 1 };
	struct row *rows = profile->rows.items, *last = NULL;
	size_t between = 0;
	for (size_t i = profile->samples.count; i > 0; i--) {
		struct sample *sample = &profile->samples.items[i - 1];
		struct row *row = &rows[sample->row];
		const struct log_wait *wait = &profile->waits.items[row->wait];
		between = row->state == STATE_BLOCKED ? 0 : between + (row->state == STATE_RUNNING);
		if (row->state != STATE_BLOCKED) {
			last = between > MOST_SAMPLES_BETWEEN ? NULL : last;
		} else if (last && !wait->other.relation && !wait->has_timeout && row->thread == last->thread &&
		           row->node == last->node && row->region == last->region) {
			row->weight = saturating_sub(row->weight, sample->weight);
			add_weight(&last->weight, sample->weight);
			sample->row = (uint32_t)(last - rows);
		} else {
			last = wait->other.relation == RELATION_WAKER && (wait->objects & WAIT_ON_SIGNAL) ? row : NULL;
		}
	}
}

static void index_samples(struct tracer *tracer)
{
	const struct profile *profile = tracer->profile;
	tracer->timelines = must_calloc(profile->threads.count, sizeof *tracer->timelines);
	tracer->longest_so_far = must_calloc(profile->samples.count + 1, sizeof *tracer->longest_so_far);
	uint32_t longest = 0;
	for (size_t i = 0; i < profile->samples.count; i++) {
		const struct sample *sample = &profile->samples.items[i];
		struct timeline *timeline = &tracer->timelines[sample->thread];
		if (!timeline->end) {
			*timeline = (struct timeline){i, .begins = sample->time};
			longest = 0;
		}
		timeline->end = i + 1;
		timeline->ends = max_u64(timeline->ends, span_of(sample).to);
		if (!is_running(tracer, sample) &&
		    (!longest || span_of(sample).to > span_of(&profile->samples.items[longest - 1]).to))
			longest = (uint32_t)i + 1;
		tracer->longest_so_far[i] = longest;
	}
}

// Of the thread's samples, the first from that time on.
static size_t first_from(const struct tracer *tracer, const struct timeline *timeline, uint64_t time)
{
	return timeline->first +
	       (time ? count_keys_up_to(tracer->profile->samples.items + timeline->first,
	                                timeline->end - timeline->first, sizeof(struct sample), time - 1)
	             : 0);
}

// The thread's stretch off the CPU that began before the sample at `position`, and ends last.
static const struct sample *stretch_before(const struct tracer *tracer, const struct timeline *timeline,
                                           size_t position)
{
	uint32_t found = position > timeline->first ? tracer->longest_so_far[position - 1] : 0;
	return found ? &tracer->profile->samples.items[found - 1] : NULL;
}

// Then it cannot have ended the wait. The margin is for the error in the times of both.
static bool slept_through(const struct tracer *tracer, const struct timeline *timeline, struct span span)
{
	uint64_t margin = 5 * tracer->profile->period + (span.to - span.from) / 4;
	const struct sample *stretch =
	    stretch_before(tracer, timeline, first_from(tracer, timeline, span.from + 1));
	return stretch && span_of(stretch).to >= min_u64(span.to + margin, tracer->profile->duration);
}

// Narrows a process down to the one tid that the wait is for, or to none.
static struct party_threads choose_thread(struct tracer *tracer, const struct wait_party *party,
                                          struct span span)
{
	struct party_threads all = party_threads(&tracer->parties, party);
	struct wait_party chosen = *party;
	if (party->tid || all.first == all.end)
		return all;
	for (const struct party_thread *each = all.first; each < all.end; each++) {
		const struct timeline *timeline = &tracer->timelines[each->thread];
		uint32_t tid = (uint32_t)each->key;
		tracer->steps++;
		if (timeline->begins > span.to || timeline->ends < span.from)
			continue;
		// A child ends when its first thread does.
		if (party->relation == RELATION_AWAITED) {
			chosen.tid = !chosen.tid || tid == party->pid ? tid : chosen.tid;
		} else if (all.first->key == all.end[-1].key || !slept_through(tracer, timeline, span)) {
			if (chosen.tid && chosen.tid != tid)
				return (struct party_threads){0};
			chosen.tid = tid;
		}
	}
	return chosen.tid ? party_threads(&tracer->parties, &chosen) : (struct party_threads){0};
}

static uint32_t link_to(struct tracer *tracer, uint32_t before, uint32_t thread, uint32_t row_index)
{
	struct profile *profile = tracer->profile;
	struct row row = row_index == NO_ROW ? (struct row){0} : profile->rows.items[row_index];
	size_t count = profile->links.count;
	uint32_t index = array_intern_index(
	    &profile->links, &tracer->links, before, (uint64_t)thread << 32 | row_index,
	    {before, 0, profile->links.items[before].first_cause, thread, row.node, row.wait, row.state});
	if (profile->links.count > count)
		profile->links.items[before].first_cause = index;
	return index;
}

static void end_chain(struct tracer *tracer, uint32_t link, uint64_t weight)
{
	if (!weight)
		return;
	struct cause_link *links = tracer->profile->links.items;
	for (uint32_t at = link; at; at = links[at].before)
		add_weight(&links[at].weight, weight);
	if (tracer->visit)
		tracer->visit(tracer->context, tracer->wait, link, tracer->time, weight);
	tracer->time += weight;
}

// Goes through the samples that touch a span: a stretch that began before it, and those from within it.
struct touching {
	struct party_threads threads;
	struct span span;
	size_t at, end;
};

static const struct sample *next_touching(struct tracer *tracer, struct touching *cursor)
{
	const struct sample *samples = tracer->profile->samples.items;
	for (tracer->steps++; cursor->at == cursor->end || samples[cursor->at].time >= cursor->span.to;
	     tracer->steps++) {
		if (cursor->threads.first == cursor->threads.end)
			return NULL;
		const struct timeline *timeline = &tracer->timelines[cursor->threads.first++->thread];
		cursor->at = first_from(tracer, timeline, cursor->span.from);
		cursor->end = timeline->end;
		const struct sample *earlier = stretch_before(tracer, timeline, cursor->at);
		if (earlier && span_of(earlier).to > cursor->span.from)
			return earlier;
	}
	return &samples[cursor->at++];
}

static bool may_follow(const struct tracer *tracer, uint32_t link, struct party_threads threads)
{
	const struct cause_link *links = tracer->profile->links.items;
	size_t length = 0;
	for (; link; link = links[link].before, length++)
		for (const struct party_thread *each = threads.first; each < threads.end; each++)
			if (each->thread == links[link].thread)
				return false;
	return threads.first != threads.end && length < LONGEST_CHAIN && tracer->steps < MOST_STEPS &&
	       tracer->profile->links.count < MOST_LINKS;
}

// It ran too briefly for a sample. Its last one from such a wait is a fair draw.
static void end_unsampled(struct tracer *tracer, uint32_t link, uint32_t thread, uint64_t weight)
{
	uint64_t row = map_get(&tracer->last_running, link, thread);
	end_chain(tracer, link_to(tracer, link, thread, row ? (uint32_t)(row - 1) : NO_ROW), weight);
}

// Divides `weight`, which is about the length of the span, among the causes of a link.
// NOLINTNEXTLINE(misc-no-recursion): LONGEST_CHAIN bounds it
static void trace(struct tracer *tracer, uint32_t link, struct span span, uint64_t weight)
{
	const struct profile *profile = tracer->profile;
	struct party_threads threads =
	    choose_thread(tracer, &profile->waits.items[profile->links.items[link].wait].other, span);
	if (span.to == span.from || !may_follow(tracer, link, threads)) {
		end_chain(tracer, link, weight);
		return;
	}
	uint64_t off_cpu = 0, sampled = 0, length = span.to - span.from;
	struct touching cursor = {threads, span};
	for (const struct sample *sample; (sample = next_touching(tracer, &cursor));) {
		struct span shared = overlap(span, span_of(sample));
		add_weight(is_running(tracer, sample) ? &sampled : &off_cpu,
		           is_running(tracer, sample) ? sample->weight : shared.to - shared.from);
	}
	// Beyond what samples bear out, the thread was not there, or not recorded.
	uint64_t rest = saturating_sub(length, off_cpu);
	uint64_t running = rest <= sampled + sampled / 2 + LONGEST_UNSAMPLED + 2 * profile->period ? rest : sampled;
	double scale = (double)weight / (double)max_u64(length, off_cpu), given = 0;
	uint64_t left = weight;
	uint32_t thread = threads.end[-1].thread;
	cursor = (struct touching){threads, span};
	for (const struct sample *sample; (sample = next_touching(tracer, &cursor));) {
		struct span shared = overlap(span, span_of(sample));
		bool runs = is_running(tracer, sample);
		given += scale * (runs ? (double)sample->weight * (double)running / (double)sampled
		                       : (double)(shared.to - shared.from));
		uint64_t part = min_u64(saturating_sub((uint64_t)(given + 0.5), weight - left), left);
		thread = sample->thread;
		if (runs)
			map_put(&tracer->last_running, link, thread, (uint64_t)sample->row + 1);
		if (part)
			trace(tracer, link_to(tracer, link, thread, sample->row), shared, part);
		left -= part;
	}
	if (running && !sampled && left)
		end_unsampled(tracer, link, thread, left);
	else
		end_chain(tracer, link, left);
}

bool chains_trace(struct profile *profile, piece_visitor *visit, void *context, struct error *error)
{
	struct tracer tracer = {profile, party_index_of(profile), .visit = visit, .context = context};
	join_broken_waits(profile);
	index_samples(&tracer);
	array_push(&profile->links, {0});
	array_each (sample, &profile->samples) {
		struct row *row = &profile->rows.items[sample->row];
		if (row->state != STATE_BLOCKED)
			continue;
		row->link = row->link ? row->link : link_to(&tracer, 0, row->thread, sample->row);
		tracer.wait = sample;
		tracer.time = sample->time;
		trace(&tracer, row->link, span_of(sample), sample->weight);
	}
	bool is_whole = tracer.steps < MOST_STEPS && profile->links.count < MOST_LINKS;
	if (!is_whole) {
		array_free(&profile->links);
		array_each (row, &profile->rows)
			row->link = 0;
	}
	array_free(&tracer.parties);
	free(tracer.timelines);
	free(tracer.longest_so_far);
	map_free(&tracer.links);
	map_free(&tracer.last_running);
	return is_whole ||
	       fail(error, "the log has too many waits to trace their causes; take a part of it with --time");
}
