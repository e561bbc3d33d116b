// Time by source line, with the line's text if its file is at hand.
#include "base/text.h"
#include "report/text/source_file.h"
#include "report/views/views.h"

static void print_source(const struct view *view, struct source_line line, int indent)
{
	enum { LONGEST = 100 };
	const struct module *module = &view->profile->modules.items[line.file];
	struct source_file file = source_file_read(module->path, module->source_stamp);
	if (line.number <= file.lines.count) {
		char *text = file.lines.items[line.number - 1];
		text += strspn(text, " ");
		text[strnlen(text, LONGEST)] = 0;
		text_make_printable(text);
		fprintf(view->out, "%*s| ", indent, "");
		print_fitted(view->out, &view->terminal, text, indent + 2);
	}
	source_file_free(&file);
}

struct table table_of_view_lines(const struct view *view)
{
	return view->call_sites
	           ? table_of_call_sites(view->profile, &view->filter, view->call_sites, view->function)
	           : table_of_lines(view->profile, &view->filter);
}

void view_lines(const struct view *view)
{
	const struct profile *profile = view->profile;
	static const char *const headings[] = {"Line", "Line", "Line, and what it calls", "Calling line"};
	struct table table = table_of_view_lines(view);
	int width = weight_width(profile);
	if (table.entries.count)
		print_heading(view, headings[view->call_sites], "%*s", width + 8, view->call_sites ? "Total" : "Self");
	else
		fputs("\nNo samples.\n", view->out);
	size_t shown = min_u64(table.entries.count, view->most_rows);
	for (size_t i = 0; i < shown; i++) {
		const struct entry *entry = &table.entries.items[i];
		const char *path = entry->line.number ? profile->modules.items[entry->line.file].path : NULL;
		int used = print_weight(view, entry->total.all, table.all.all, width);
		used += path ? fprintf(view->out, "  %s:%u  ", text_file_name(path), entry->line.number)
		             : fprintf(view->out, "  (no line)  ");
		used += entry->callee ? fprintf(view->out, "calls ") : 0;
		struct function bare = profile->functions.items[entry->callee ? entry->callee : entry->index];
		bare.module = "";
		print_function(view->out, &view->terminal, &bare, false, used);
		if (path)
			print_source(view, entry->line, width + 12);
	}
	print_rows_left_out(view, table.entries.count - shown, "line");
	table_free(&table);
}
