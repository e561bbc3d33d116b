// Where threads wait. The innermost frames of a wait are always the same few of libc and the runtime, so each
// wait is shown by its first callers outside those.
#include <limits.h>

#include "base/containers/bytes.h"
#include "base/containers/map.h"
#include "base/text.h"
#include "report/text/format.h"
#include "report/views/views.h"

enum { CALLERS_SHOWN = 4, MOST_WAITS = 8 };

struct line {
	uint32_t wait, callers[CALLERS_SHOWN];
	uint64_t time, threads;
};

// How much a frame says about the program. A wait is shown from its innermost frame of the highest rank.
static int rank_of(const struct function *function)
{
	static const char *const system_libraries[] = {"libc.so",   "libc-2",   "libpthread",
	                                               "libstdc++", "ld-linux", "libsonde"};
	if (function->kind == FUNCTION_MANAGED) {
		if (text_starts_with(function->name, "(wrapper"))
			return 0;
		return text_starts_with(function->name, "System.") || text_starts_with(function->name, "Mono.") ? 2 : 3;
	}
	for (size_t i = 0; i < COUNT_OF(system_libraries); i++)
		if (text_starts_with(text_file_name(function->module), system_libraries[i]))
			return 0;
	return function->kind == FUNCTION_NATIVE;
}

static struct line line_for(const struct profile *profile, const struct row *row)
{
	const struct node *nodes = profile->nodes.items;
	struct line line = {.wait = row->wait};
	uint32_t first = row->node;
	int best = 0;
	for (uint32_t node = row->node; node; node = nodes[node].caller) {
		int rank = rank_of(&profile->functions.items[nodes[node].function]);
		first = rank > best ? node : first;
		best = rank > best ? rank : best;
	}
	size_t count = 0;
	for (uint32_t node = first; node && count < CALLERS_SHOWN; node = nodes[node].caller)
		if (rank_of(&profile->functions.items[nodes[node].function]) == best)
			line.callers[count++] = nodes[node].function;
	return line;
}

static int longest_first(const void *left, const void *right)
{
	const struct line *a = left, *b = right;
	return a->time != b->time ? compare_u64(b->time, a->time)
	                          : memcmp(a->callers, b->callers, sizeof a->callers);
}

static void print_line(const struct view *view, const struct line *line)
{
	enum { INDENT = 19, WIDEST_NAME = 40 };
	const struct function *functions = view->profile->functions.items;
	bytes_t callers = {0};
	fprintf(view->out, "%9s %7s  ", format_time(line->time).text, format_count(line->threads).text);
	print_fitted(view->out, &view->terminal, format_wait(&view->profile->waits.items[line->wait]).text, INDENT);
	for (size_t i = 0; i < CALLERS_SHOWN && line->callers[i]; i++) {
		char *name =
		    shorten_name(functions[line->callers[i]].name, view->terminal.width ? WIDEST_NAME : INT_MAX);
		bytes_append(&callers, i ? " < " : "  in ", i ? 3 : 5);
		bytes_append(&callers, name, strlen(name));
		free(name);
	}
	bytes_byte(&callers, 0);
	fprintf(view->out, "%*s", INDENT, "");
	print_fitted(view->out, &view->terminal, (char *)callers.items, INDENT);
	array_free(&callers);
}

void view_waits(const struct view *view, bool of_sleepers)
{
	const struct profile *profile = view->profile;
	ARRAY(struct line) lines = {0};
	struct map index = {0}, counted = {0};
	array_each (row, &profile->rows) {
		bool is_wanted = of_sleepers ? profile->threads.items[row->thread].slept_throughout
		                             : filter_accepts(&view->filter, profile, row);
		if (row->state != STATE_BLOCKED || !is_wanted)
			continue;
		struct line line = line_for(profile, row);
		uint64_t key = line.wait, subkey = (uint64_t)line.callers[0] << 32 | line.callers[1];
		key = key << 42 ^ (uint64_t)line.callers[2] << 21 ^ line.callers[3];
		struct line *sum = array_intern(&lines, &index, key, subkey, line);
		sum->time += row->weight;
		sum->threads += !map_get(&counted, (uint64_t)(sum - lines.items), row->thread);
		map_put(&counted, (uint64_t)(sum - lines.items), row->thread, 1);
	}
	array_sort(&lines, longest_first);
	if (lines.count)
		print_heading(view, of_sleepers ? "Threads that slept throughout, left out above (--sleepers)" : "Wait",
		              "%9s %7s", "Blocked", "Threads");
	size_t shown = view->most_rows == SIZE_MAX ? lines.count : min_u64(lines.count, MOST_WAITS);
	for (size_t i = 0; i < shown; i++)
		print_line(view, &lines.items[i]);
	print_rows_left_out(view, lines.count - shown, "wait");
	array_free(&lines);
	map_free(&index);
	map_free(&counted);
}
