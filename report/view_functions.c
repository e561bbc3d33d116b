#include <string.h>

#include "report/rates.h"
#include "report/views.h"

// Narrower than this, a wall-clock table gives up the columns that can be worked out from the rest.
enum { WIDTH_FOR_ALL_COLUMNS = 110 };

// The other events' counts in the function itself, each event followed by its rate. NULL prints the headings.
static int print_events(const struct view *view, const struct entry *entry)
{
	const struct profile *profile = view->profile;
	const char *const *events = (const char *const *)profile->events.items;
	int used = 0;
	for (size_t i = 0; i < profile->events.count; i++) {
		struct rate rate;
		bool has_rate = rate_of(events, profile->events.count, i, &rate);
		bool is_cramped = view->terminal.width && view->terminal.width < 70 + 28 * (int)i;
		if (i && !(has_rate && is_cramped))
			used += fprintf(view->out, " %*s", (int)max_u64(strlen(events[i]) + 1, 15),
			                entry ? format_weight(profile, i, entry->self[i]).text : events[i]);
		if (has_rate)
			used += fprintf(
			    view->out, " %11s",
			    entry ? rate_format(&rate, (double)entry->self[i], (double)entry->self[rate.denominator]).text
			          : rate.heading);
	}
	return used;
}

// NULL prints the headings.
static int print_states(const struct view *view, const struct entry *entry)
{
	static const char *const headings[STATE_COUNT] = {"On CPU", "Runnable", "Blocked"};
	bool is_cramped = view->terminal.width && view->terminal.width < WIDTH_FOR_ALL_COLUMNS;
	int used = 0;
	for (int state = 0; state < (is_cramped ? 1 : STATE_COUNT) && view->profile->mode == MODE_WALL; state++)
		used += fprintf(view->out, " %9s",
		                entry ? format_time(entry->total.by_state[state]).text : headings[state]);
	return used;
}

void view_functions(const struct view *view)
{
	struct table table = table_of_functions(view->profile, &view->filter, view->order);
	int width = weight_width(view->profile);
	if (!table.entries.count) {
		fputs("\nNo samples.\n", view->out);
	} else {
		begin_heading(view);
		fprintf(view->out, "%*s %*s", width + 8, "Self", width + 8, "Total");
		print_events(view, NULL);
		print_states(view, NULL);
		end_heading(view, view->by_module ? "Module" : "Function");
	}
	size_t shown = min_u64(table.entries.count, view->most_rows);
	for (const struct entry *entry = table.entries.items; entry < table.entries.items + shown; entry++) {
		int used = print_weight(view, entry->self[0], table.all.all, width);
		used += fprintf(view->out, " ");
		used += print_weight(view, entry->total.all, table.all.all, width);
		used += print_events(view, entry);
		used += print_states(view, entry);
		used += fprintf(view->out, "  ");
		print_function(view->out, &view->terminal, &view->profile->functions.items[entry->index], false, used);
	}
	print_rows_left_out(view, table.entries.count - shown, view->by_module ? "module" : "function");
	table_free(&table);
}
