#include <inttypes.h>

#include "base/containers/bytes.h"
#include "base/containers/map.h"
#include "report/export/exports.h"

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

static int by_stack(const void *left, const void *right)
{
	const struct row *a = ((const struct line *)left)->row, *b = ((const struct line *)right)->row;
	return a->node != b->node ? compare_u64(a->node, b->node) : compare_u64((uintptr_t)a, (uintptr_t)b);
}

int export_folded(const struct export *export)
{
	const struct profile *profile = export->profile;
	ARRAY(struct line) lines = {0};
	struct map index = {0};
	array_each (row, &profile->rows)
		array_intern(&lines, &index, export->with_threads ? row->thread : 0, row->node, {row, 0})->weight +=
		    row->weight;
	array_sort(&lines, by_stack);

	uint64_t carried[STATE_COUNT] = {profile->period / 2, profile->period / 2, profile->period / 2};
	ARRAY(uint32_t) path = {0};
	bytes_t text = {0};
	array_each (line, &lines) {
		uint64_t periods = take_periods(&carried[line->row->state], line->weight, profile->period);
		if (!periods)
			continue;
		text.count = 0;
		char *thread = export->with_threads ? thread_label(profile, line->row->thread) : NULL;
		if (thread)
			put_frame(&text, thread);
		free(thread);
		for (uint32_t node = line->row->node; node; node = profile->nodes.items[node].caller)
			array_push(&path, profile->nodes.items[node].function);
		while (path.count)
			put_frame(&text, profile->functions.items[path.items[--path.count]].name);
		bytes_byte(&text, 0);
		fprintf(export->out, "%s %" PRIu64 "\n", (const char *)text.items, periods);
	}
	array_free(&text);
	array_free(&path);
	array_free(&lines);
	map_free(&index);
	return 0;
}
