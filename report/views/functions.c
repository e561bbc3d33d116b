#include <math.h>

#include "report/analysis/quality.h"
#include "report/views/views.h"

void view_functions(const struct view *view)
{
	struct table table = table_of_functions(view->profile, &view->filter, view->order);
	int width = weight_width(view->profile);
	bool has_margins = quality_needs_margins(view->profile);
	if (!table.entries.count) {
		fputs("\nNo samples.\n", view->out);
	} else {
		begin_heading(view);
		fprintf(view->out, "%*s %*s", width + 8, "Self", width + 8, "Total");
		if (has_margins)
			fprintf(view->out, " %7s", "Margin");
		print_events(view, NULL);
		print_states(view, NULL);
		end_heading(view, view->by_module ? "Module" : "Function");
	}
	size_t shown = min_u64(table.entries.count, view->most_rows);
	for (const struct entry *entry = table.entries.items; entry < table.entries.items + shown; entry++) {
		int used = print_weight(view, entry->self[0], table.all.all, width);
		used += fprintf(view->out, " ");
		used += print_weight(view, entry->total.all, table.all.all, width);
		if (has_margins)
			used += fprintf(view->out, " %6.1f%%",
			                100 * fmax(quality_margin(view->profile, entry->self[0], table.all.all),
			                           quality_margin(view->profile, entry->total.all, table.all.all)));
		used += print_events(view, entry);
		used += print_states(view, entry);
		used += fprintf(view->out, "  ");
		print_function(view->out, &view->terminal, &view->profile->functions.items[entry->index], false, used);
	}
	print_rows_left_out(view, table.entries.count - shown, view->by_module ? "module" : "function");
	table_free(&table);
}
