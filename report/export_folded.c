#include <inttypes.h>

#include "base/bytes.h"
#include "base/map.h"
#include "report/views.h"

struct line {
	const struct row *row; // the first of those that fold into it
	uint64_t weight;
};

// The format has no escapes.
static void put_frame(bytes_t *text, const char *name)
{
	if (text->count)
		bytes_byte(text, ';');
	size_t start = text->count;
	bytes_append(text, name, strlen(name));
	for (uint8_t *at = text->items + start; (at = memchr(at, ';', (size_t)(text->items + text->count - at)));)
		*at = ':';
}

static void put_thread(bytes_t *text, const struct profile *profile, uint32_t index)
{
	const struct profile_thread *thread = &profile->threads.items[index];
	char *name = thread->tid ? must_format("%s (%u/%" PRIu64 ")", thread->name,
	                                       profile->processes.items[thread->process].pid, thread->tid)
	                         : must_format("%s (#%u)", thread->name, index);
	put_frame(text, name);
	free(name);
}

static int by_stack(const void *left, const void *right)
{
	const struct row *a = ((const struct line *)left)->row, *b = ((const struct line *)right)->row;
	return a->node != b->node ? compare_u64(a->node, b->node) : compare_u64((uintptr_t)a, (uintptr_t)b);
}

void export_folded(const struct view *view, bool with_threads)
{
	const struct profile *profile = view->profile;
	ARRAY(struct line) lines = {0};
	struct map index = {0};
	array_each (row, &profile->rows) {
		if (!filter_accepts(&view->filter, profile, row))
			continue;
		uint64_t key = (uint64_t)(with_threads ? row->thread : 0) << 32 | row->node,
		         subkey = (uint64_t)row->wait << 8 | row->state;
		array_intern(&lines, &index, key, subkey, {row, 0})->weight += row->weight;
	}
	array_sort(&lines, by_stack);

	// What rounding takes from one line goes to its neighbour, so that many brief waits still add up.
	uint64_t carried[STATE_COUNT] = {profile->period / 2, profile->period / 2, profile->period / 2};
	ARRAY(uint32_t) path = {0};
	bytes_t text = {0};
	array_each (line, &lines) {
		const struct row *row = line->row;
		uint64_t periods = (carried[row->state] + line->weight) / profile->period;
		carried[row->state] = (carried[row->state] + line->weight) % profile->period;
		if (!periods)
			continue;
		text.count = 0;
		if (with_threads)
			put_thread(&text, profile, row->thread);
		for (uint32_t node = row->node; node; node = profile->nodes.items[node].caller)
			array_push(&path, profile->nodes.items[node].function);
		while (path.count)
			put_frame(&text, profile->functions.items[path.items[--path.count]].name);
		if (row->state != STATE_RUNNING)
			put_frame(&text, row->state == STATE_RUNNABLE ? MARKER_RUNNABLE
			                                              : profile->functions.items[row->wait].name);
		bytes_byte(&text, 0);
		fprintf(view->out, "%s %" PRIu64 "\n", (const char *)text.items, periods);
	}
	array_free(&text);
	array_free(&path);
	array_free(&lines);
	map_free(&index);
}
