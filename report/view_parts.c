// What the text views share.
#include <string.h>

#include "report/views.h"

void begin_heading(const struct view *view)
{
	fprintf(view->out, "\n%s", terminal_look(&view->terminal, LOOK_HEADING));
}

void end_heading(const struct view *view, const char *last_column)
{
	fprintf(view->out, "  %s%s\n", last_column, terminal_look(&view->terminal, LOOK_PLAIN));
}

int print_weight(const struct view *view, uint64_t weight, uint64_t all, int width)
{
	fprintf(view->out, "%s%7s%s %*s", terminal_look(&view->terminal, look_of_share(weight, all)),
	        format_share(weight, all).text, terminal_look(&view->terminal, LOOK_PLAIN), width,
	        format_weight(view->profile, 0, weight).text);
	return 8 + width;
}

void print_rows_left_out(const struct view *view, size_t count, const char *noun)
{
	if (count)
		fprintf(view->out, "  ... and %s more %s%s; --all shows them\n", format_count(count).text, noun,
		        count == 1                             ? ""
		        : strchr("sh", noun[strlen(noun) - 1]) ? "es"
		                                               : "s");
}
