#include "report/views/views.h"

void view_regions(const struct view *view)
{
	const struct profile *profile = view->profile;
	struct table table = table_of_regions(profile, &view->filter);
	int width = weight_width(profile);
	if (!table.entries.count) {
		fputs("\nNo regions. A program marks them with sonde_region_begin() of sonde.h.\n", view->out);
	} else {
		begin_heading(view);
		fprintf(view->out, "%*s %*s %11s %9s", width + 8, "Own", width + 8, "Total", "Count", "Elapsed");
		print_events(view, NULL);
		print_states(view, NULL);
		end_heading(view, "Region");
	}
	size_t shown = min_u64(table.entries.count, view->most_rows);
	for (const struct entry *entry = table.entries.items; entry < table.entries.items + shown; entry++) {
		const struct profile_region *region = &profile->regions.items[entry->index];
		int used = print_weight(view, entry->own, table.all.all, width);
		used += fprintf(view->out, " ");
		used += print_weight(view, entry->total.all, table.all.all, width);
		used += fprintf(view->out, " %11s %9s", format_count(region->count).text,
		                format_time(region->elapsed).text);
		used += print_events(view, entry);
		used += print_states(view, entry);
		used += fprintf(view->out, "  ");
		print_fitted(view->out, &view->terminal, region->path, used);
	}
	print_rows_left_out(view, table.entries.count - shown, "region");
	if (shown && view->has_other_filters)
		fputs("  Count and Elapsed are of all threads and the whole log.\n", view->out);
	table_free(&table);
}
