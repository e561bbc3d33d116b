// What the text views share.
#include <stdarg.h>
#include <string.h>

#include "report/analysis/rates.h"
#include "report/views/views.h"

void begin_heading(const struct view *view)
{
	fprintf(view->out, "\n%s", terminal_style(&view->terminal, STYLE_HEADING));
}

void end_heading(const struct view *view, const char *last_column)
{
	fprintf(view->out, "  %s%s\n", last_column, terminal_style(&view->terminal, STYLE_PLAIN));
}

void print_heading(const struct view *view, const char *last_column, const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	begin_heading(view);
	vfprintf(view->out, format, arguments);
	end_heading(view, last_column);
	va_end(arguments);
}

int print_weight(const struct view *view, uint64_t weight, uint64_t all, int width)
{
	fprintf(view->out, "%s%7s%s %*s", terminal_style(&view->terminal, style_of_share(weight, all)),
	        format_share(weight, all).text, terminal_style(&view->terminal, STYLE_PLAIN), width,
	        format_weight(view->profile, 0, weight).text);
	return 8 + width;
}

// Narrower than this, a wall-clock table gives up the columns that can be worked out from the rest.
enum { WIDTH_FOR_ALL_COLUMNS = 110 };

int print_events(const struct view *view, const struct entry *entry)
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

int print_states(const struct view *view, const struct entry *entry)
{
	static const char *const headings[STATE_COUNT] = {"On CPU", "Runnable", "Blocked"};
	bool is_cramped = view->terminal.width && view->terminal.width < WIDTH_FOR_ALL_COLUMNS;
	int used = 0;
	for (int state = 0; state < (is_cramped ? 1 : STATE_COUNT) && view->profile->mode == MODE_WALL; state++)
		used += fprintf(view->out, " %9s",
		                entry ? format_time(entry->total.by_state[state]).text : headings[state]);
	return used;
}

void print_rows_left_out(const struct view *view, size_t count, const char *noun)
{
	if (count)
		fprintf(view->out, "  ... and %s more %s%s; --all shows them\n", format_count(count).text, noun,
		        count == 1                             ? ""
		        : strchr("sh", noun[strlen(noun) - 1]) ? "es"
		                                               : "s");
}
