#include <string.h>

#include "base/text.h"
#include "report/rates.h"
#include "report/views.h"

struct times {
	uint64_t by_state[STATE_COUNT], all;
};

struct line {
	const struct function *function;
	uint64_t self[LOG_MOST_EVENTS]; // by event
	struct times total;
};

typedef ARRAY(struct line) lines_t;

static void add_times(struct times *to, const struct times *from)
{
	for (int i = 0; i < STATE_COUNT; i++)
		to->by_state[i] += from->by_state[i];
	to->all += from->all;
}

// A recursive function counts once for each sample: at its outermost call.
static void add_totals(const struct profile *profile, const struct times *of_node, struct line *lines)
{
	struct links {
		uint32_t first_callee, next_sibling;
	} *links = must_calloc(profile->nodes.count, sizeof *links);
	uint32_t *open_calls = must_calloc(profile->functions.count, sizeof *open_calls);
	const struct node *nodes = profile->nodes.items;
	for (uint32_t node = 1; node < profile->nodes.count; node++) {
		links[node].next_sibling = links[nodes[node].caller].first_callee;
		links[nodes[node].caller].first_callee = node;
	}
	for (uint32_t node = links[0].first_callee; node;) {
		if (!open_calls[nodes[node].function]++)
			add_times(&lines[nodes[node].function].total, &of_node[node]);
		uint32_t next = links[node].first_callee;
		for (; !next && node; node = nodes[node].caller) {
			open_calls[nodes[node].function]--;
			next = links[node].next_sibling;
		}
		node = next;
	}
	free(open_calls);
	free(links);
}

// Returns the time of all that the filter accepts.
static uint64_t make_lines(const struct view *view, lines_t *lines)
{
	const struct profile *profile = view->profile;
	struct times *of_node = must_calloc(profile->nodes.count, sizeof *of_node);
	array_reserve(lines, profile->functions.count);
	array_each (function, &profile->functions)
		array_push(lines, {.function = function});
	array_each (row, &profile->rows) {
		if (!filter_accepts(&view->filter, profile, row))
			continue;
		of_node[row->node].by_state[row->state] += row->weight;
		of_node[row->node].all += row->weight;
		uint64_t *self = lines->items[profile->nodes.items[row->node].function].self;
		self[0] += row->weight;
		for (size_t i = 1; i < profile->events.count; i++)
			self[i] += row->other_counts[i - 1];
	}
	for (size_t node = profile->nodes.count - 1; node > 0; node--)
		add_times(&of_node[profile->nodes.items[node].caller], &of_node[node]);
	add_totals(profile, of_node, lines->items);
	uint64_t all = of_node[0].all;
	free(of_node);

	size_t kept = 0;
	array_each (line, lines)
		if (line->total.all)
			lines->items[kept++] = *line;
	lines->count = kept;
	return all;
}

static int by_total(const void *left, const void *right)
{
	const struct line *a = left, *b = right;
	int order = a->total.all != b->total.all ? compare_u64(b->total.all, a->total.all)
	                                         : compare_u64(b->self[0], a->self[0]);
	// Callers were met first.
	return order ? order : compare_u64((uintptr_t)a->function, (uintptr_t)b->function);
}

static int by_self(const void *left, const void *right)
{
	const struct line *a = left, *b = right;
	return a->self[0] != b->self[0] ? compare_u64(b->self[0], a->self[0]) : by_total(left, right);
}

// The other events' counts in the function itself, each event followed by its rate. NULL prints the headings.
static void print_events(const struct view *view, const struct line *line)
{
	const struct profile *profile = view->profile;
	const char *const *events = (const char *const *)profile->events.items;
	for (size_t i = 0; i < profile->events.count; i++) {
		struct rate rate;
		if (i)
			fprintf(view->out, " %*s", (int)max_u64(strlen(events[i]) + 1, 15),
			        line ? format_weight(profile, i, line->self[i]).text : events[i]);
		if (rate_of(events, profile->events.count, i, &rate))
			fprintf(view->out, " %11s",
			        line ? rate_format(&rate, (double)line->self[i], (double)line->self[rate.denominator]).text
			             : rate.heading);
	}
}

static void print_line(const struct view *view, const struct line *line, uint64_t all, int width)
{
	const uint64_t *by_state = line->total.by_state;
	fprintf(view->out, "%7s %*s %7s %*s", format_share(line->self[0], all).text, width,
	        format_weight(view->profile, 0, line->self[0]).text, format_share(line->total.all, all).text, width,
	        format_weight(view->profile, 0, line->total.all).text);
	print_events(view, line);
	if (view->profile->mode == MODE_WALL)
		fprintf(view->out, " %9s %9s %9s", format_time(by_state[STATE_RUNNING]).text,
		        format_time(by_state[STATE_RUNNABLE]).text, format_time(by_state[STATE_BLOCKED]).text);
	const char *name = line->function->name, *module = text_file_name(line->function->module);
	bool says_module = *module && !function_lacks_symbol(line->function) &&
	                   (line->function->kind == FUNCTION_NATIVE || line->function->kind == FUNCTION_KERNEL) &&
	                   strcmp(name, module) != 0;
	fprintf(view->out, !says_module ? "  %s\n" : *module == '[' ? "  %s  %s\n" : "  %s  (%s)\n", name, module);
}

void view_functions(const struct view *view)
{
	lines_t lines = {0};
	uint64_t all = make_lines(view, &lines);
	array_sort(&lines, view->sorts_by_total ? by_total : by_self);
	int width = weight_width(view->profile);
	if (!lines.count) {
		fputs("\nNo samples.\n", view->out);
	} else {
		fprintf(view->out, "\n%*s %*s", width + 8, "Self", width + 8, "Total");
		print_events(view, NULL);
		if (view->profile->mode == MODE_WALL)
			fprintf(view->out, " %9s %9s %9s", "On CPU", "Runnable", "Blocked");
		fputs("  Function\n", view->out);
	}
	size_t shown = min_u64(lines.count, view->most_rows);
	for (size_t i = 0; i < shown; i++)
		print_line(view, &lines.items[i], all, width);
	print_rows_left_out(view->out, lines.count - shown, "function");
	array_free(&lines);
}
