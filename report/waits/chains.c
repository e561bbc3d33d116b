// The other side's own waits are known as stretches, which count for as long as they overlap the wait. For the
// rest it ran or was ready to, and that is divided among its samples from within the wait. One from outside is
// never used, since there it was doing something else. Nor is the stack of a runnable stretch, which is only
// roughly dated, unless it is that of a wait which the thread was woken from.
#include "report/waits/chains.h"

#include "report/waits/parties.h"

enum { LONGEST_CHAIN = 16, MOST_LINKS = 1 << 22 };
#define LENGTH_OF_POLL (30 * MICROSECOND)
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
	struct map seen_blocked; // by link and node: where the other side has been blocked during such a wait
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

static const struct log_wait *wait_of(const struct tracer *tracer, const struct sample *sample)
{
	return &tracer->profile->waits.items[tracer->profile->rows.items[sample->row].wait];
}

static struct span span_of(const struct sample *sample)
{
	uint64_t from = min_u64(sample->time, LARGEST_WEIGHT);
	return (struct span){from, from + sample->weight};
}

// Before the first poll that saw a wait and after the last, the other side may have been doing anything.
static struct span sure_span_of(const struct sample *sample)
{
	struct span span = span_of(sample);
	span.to -= min_u64(sample->unsure[1] * MICROSECOND, sample->weight);
	span.from = min_u64(span.from + sample->unsure[0] * MICROSECOND, span.to);
	// Two threads are polled a moment apart.
	return (struct span){saturating_sub(span.from, sample->unsure[0] ? LENGTH_OF_POLL : 0),
	                     span.to + (sample->unsure[1] ? LENGTH_OF_POLL : 0)};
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

static uint64_t length_of(struct span span)
{
	return span.to - span.from;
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

// Narrows a process down to the one tid that a wait is for, or to none. Only a wait that some thread has ended
// rules out those that slept through it. One that timed out or still lasts may be for just such a thread.
static struct party_threads choose_thread(struct tracer *tracer, const struct sample *sample)
{
	const struct log_wait *wait = wait_of(tracer, sample);
	struct party_threads all = party_threads(&tracer->parties, &wait->other);
	struct wait_party chosen = wait->other;
	struct span span = span_of(sample);
	if (chosen.tid || all.first == all.end)
		return all;
	bool was_ended =
	    !wait->has_timeout && tracer->timelines[sample->thread].ends > span.to + 5 * tracer->profile->period;
	for (const struct party_thread *each = all.first; each < all.end; each++) {
		const struct timeline *timeline = &tracer->timelines[each->thread];
		uint32_t tid = (uint32_t)each->key;
		tracer->steps++;
		if (timeline->begins > span.to || timeline->ends < span.from)
			continue;
		// A child ends when its first thread does.
		if (chosen.relation == RELATION_AWAITED) {
			chosen.tid = !chosen.tid || tid == chosen.pid ? tid : chosen.tid;
		} else if (!was_ended || all.first->key == all.end[-1].key || !slept_through(tracer, timeline, span)) {
			if (chosen.tid && chosen.tid != tid)
				return (struct party_threads){0};
			chosen.tid = tid;
		}
	}
	return chosen.tid ? party_threads(&tracer->parties, &chosen) : (struct party_threads){0};
}

// `link` gives all but its place among the others.
static uint32_t link_to(struct tracer *tracer, uint32_t before, struct cause_link link)
{
	struct profile *profile = tracer->profile;
	size_t count = profile->links.count;
	link.before = before;
	link.next_sibling = profile->links.items[before].first_cause;
	uint64_t rest =
	    hash_bits((uint64_t)link.wait << 3 | (uint64_t)link.has_ended << 2 | link.state, 64) ^ link.node;
	uint32_t index =
	    array_intern_index(&profile->links, &tracer->links, (uint64_t)before << 32 | link.thread, rest, link);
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
	if (!samples)
		return NULL;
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
	for (; link; link = links[link].before)
		for (const struct party_thread *each = threads.first; each < threads.end; each++)
			if (each->thread == links[link].thread)
				return false;
	return threads.first != threads.end && tracer->steps < MOST_STEPS &&
	       tracer->profile->links.count < MOST_LINKS;
}

// What the other side did within a span.
struct activity {
	uint64_t blocked, surely_blocked, runnable, sampled;
	uint32_t thread, runnable_node;
};

static struct activity sum_up(struct tracer *tracer, struct party_threads threads, struct span span)
{
	struct activity sum = {.thread = threads.end[-1].thread};
	struct touching cursor = {threads, span};
	for (const struct sample *sample; (sample = next_touching(tracer, &cursor));) {
		const struct row *row = &tracer->profile->rows.items[sample->row];
		struct span shared = overlap(span, span_of(sample));
		sum.thread = sample->thread;
		if (row->state == STATE_BLOCKED)
			add_weight(&sum.surely_blocked, length_of(overlap(span, sure_span_of(sample))));
		if (row->state == STATE_RUNNING)
			add_weight(&sum.sampled, sample->weight);
		else
			add_weight(row->state == STATE_BLOCKED ? &sum.blocked : &sum.runnable, shared.to - shared.from);
		sum.runnable_node = row->state == STATE_RUNNABLE ? row->node : sum.runnable_node;
	}
	return sum;
}

static void end_at_code(struct tracer *tracer, uint32_t link, uint32_t thread, uint32_t node, uint64_t weight,
                        double runnable_share)
{
	uint64_t runnable = min_u64((uint64_t)((double)weight * runnable_share), weight);
	if (runnable)
		end_chain(tracer,
		          link_to(tracer, link, (struct cause_link){.thread = thread, node, .state = STATE_RUNNABLE}),
		          runnable);
	if (runnable < weight)
		end_chain(tracer, link_to(tracer, link, (struct cause_link){.thread = thread, node}),
		          weight - runnable);
}

// Waits within a factor of four in length are alike.
static uint64_t key_of_like_waits(const struct tracer *tracer, uint32_t thread)
{
	return (uint64_t)thread << 8 |
	       (unsigned)__builtin_clzll(tracer->wait->weight / tracer->profile->period | 1) / 2;
}

// For a thread that ran, but gave no sample within the span. Its last sample from such a wait is a fair draw.
// Failing that, the nearest one will do, within the kernel's slowest tick. Gives 0 for none.
static uint32_t stand_in_node(struct tracer *tracer, uint32_t link, uint32_t thread, struct span span)
{
	uint32_t node = (uint32_t)map_get(&tracer->last_running, link, key_of_like_waits(tracer, thread));
	if (node)
		return node;
	uint64_t middle = span.from + (span.to - span.from) / 2, nearest = LONGEST_UNSAMPLED / 2;
	struct party_thread only = {0, thread};
	struct touching cursor = {{&only, &only + 1}, {saturating_sub(middle, nearest), middle + nearest}};
	for (const struct sample *sample; (sample = next_touching(tracer, &cursor));) {
		uint64_t distance = max_u64(sample->time, middle) - min_u64(sample->time, middle);
		if (is_running(tracer, sample) && distance < nearest) {
			nearest = distance;
			node = tracer->profile->rows.items[sample->row].node;
		}
	}
	return node;
}

static bool is_on_same_object(const struct log_wait *a, const struct log_wait *b)
{
	return a->objects == WAIT_ON_LOCK && a->object == b->object && a->name == b->name &&
	       a->other.pid == b->other.pid && (wait_objects[a->object].is_lock || a->object == OBJECT_SEMAPHORE);
}

static bool have_ended(const struct tracer *tracer, struct party_threads threads, struct span span)
{
	const struct timeline *last = &tracer->timelines[threads.end[-1].thread];
	return last->ends + LONGEST_UNSAMPLED < span.to && last->ends <= span.from + (span.to - span.from) / 2;
}

// Divides `weight` among the causes of a link. The span is a part of
// `wait`. NOLINTNEXTLINE(misc-no-recursion): LONGEST_CHAIN bounds it
static void trace(struct tracer *tracer, uint32_t link, const struct sample *wait, struct span span,
                  uint64_t weight, unsigned depth)
{
	const struct profile *profile = tracer->profile;
	struct party_threads threads = choose_thread(tracer, wait);
	if (!threads.end || span.to == span.from || depth == LONGEST_CHAIN || !may_follow(tracer, link, threads)) {
		end_chain(tracer, link, weight);
		return;
	}
	struct activity sum = sum_up(tracer, threads, span);
	// Beyond what samples bear out, the thread was not there, or not recorded.
	uint64_t length = span.to - span.from, rest = saturating_sub(length, sum.blocked), left = weight;
	bool is_borne_out =
	    rest <= sum.runnable + sum.sampled + sum.sampled / 2 + LONGEST_UNSAMPLED + 2 * profile->period;
	uint64_t ready = is_borne_out ? rest : sum.runnable + sum.sampled;
	double scale = (double)weight / (double)max_u64(length, sum.blocked), given = 0,
	       runnable_share =
	           (double)sum.runnable / (double)max_u64(max_u64(ready, sum.runnable + sum.sampled), 1);
	struct touching cursor = {threads, span};
	for (const struct sample *sample; (sample = next_touching(tracer, &cursor));) {
		const struct row *row = &profile->rows.items[sample->row];
		struct span shared = overlap(span, sum.surely_blocked ? sure_span_of(sample) : span_of(sample));
		if (row->state == STATE_RUNNING)
			given += scale * (double)ready * (double)sample->weight / (double)sum.sampled;
		else if (row->state == STATE_BLOCKED && sum.blocked)
			given += scale * (double)sum.blocked * (double)length_of(shared) /
			         (double)(sum.surely_blocked ? sum.surely_blocked : sum.blocked);
		uint64_t part = min_u64(saturating_sub((uint64_t)(given + 0.5), weight - left), left);
		left -= part;
		if (row->state == STATE_RUNNING) {
			map_put(&tracer->last_running, link, key_of_like_waits(tracer, sample->thread), row->node);
			end_at_code(tracer, link, sample->thread, row->node, part, runnable_share);
		} else if (part) {
			if (sum.surely_blocked)
				map_put(&tracer->seen_blocked, link, row->node, 1);
			// One that was ahead in the same queue is no cause. Whoever it waited for is.
			bool is_ahead = is_on_same_object(wait_of(tracer, wait), wait_of(tracer, sample));
			trace(tracer,
			      is_ahead ? link
			               : link_to(tracer, link,
			                         (struct cause_link){
			                             .thread = sample->thread, row->node, row->wait, STATE_BLOCKED}),
			      sample, shared, part, depth + 1);
		}
	}
	if (!sum.sampled && ready) {
		bool was_woken = sum.runnable > ready / 2 && map_get(&tracer->seen_blocked, link, sum.runnable_node);
		uint32_t node = was_woken ? sum.runnable_node : stand_in_node(tracer, link, sum.thread, span);
		uint64_t part = is_borne_out ? left : min_u64((uint64_t)(scale * (double)ready), left);
		end_at_code(tracer, link, sum.thread, node, part, runnable_share);
		left -= part;
	}
	if (left && !is_borne_out && have_ended(tracer, threads, span))
		link = link_to(tracer, link,
		               (struct cause_link){.thread = sum.thread, .state = STATE_COUNT, .has_ended = true});
	end_chain(tracer, link, left);
}

static uint32_t add_first_link(struct profile *profile, const struct row *row)
{
	array_push(&profile->links, {.thread = row->thread, row->node, row->wait, STATE_BLOCKED});
	return (uint32_t)profile->links.count - 1;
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
		row->link = row->link ? row->link : add_first_link(profile, row);
		tracer.wait = sample;
		tracer.time = sample->time;
		trace(&tracer, row->link, sample, sure_span_of(sample), sample->weight, 0);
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
	map_free(&tracer.seen_blocked);
	return is_whole ||
	       fail(error, "the log has too many waits to trace their causes; take a part of it with --time");
}
