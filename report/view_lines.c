// Self time by source line, with the line's text if its file is at hand.
#include <string.h>
#include <sys/stat.h>

#include "base/text.h"
#include "report/views.h"

// The log names the file, so it has to look like source: regular, and not huge.
static void print_source(const struct view *view, const char *path, uint32_t number, int indent)
{
	enum { LONGEST = 100, LARGEST_FILE = 32 << 20 };
	struct stat status;
	FILE *file =
	    stat(path, &status) == 0 && S_ISREG(status.st_mode) && status.st_size && status.st_size < LARGEST_FILE
	        ? fopen(path, "re")
	        : NULL;
	char *text = NULL;
	size_t size = 0;
	while (file && number && getline(&text, &size, file) > 0)
		number--;
	if (text && !number) {
		char *start = text + strspn(text, " \t");
		start[min_u64(strcspn(start, "\r\n"), LONGEST)] = 0;
		for (char *tab = start; (tab = strchr(tab, '\t'));)
			*tab = ' ';
		text_make_printable(start);
		fprintf(view->out, "%*s| ", indent, "");
		print_fitted(view->out, &view->terminal, start, indent + 2);
	}
	free(text);
	if (file)
		fclose(file);
}

void view_lines(const struct view *view)
{
	const struct profile *profile = view->profile;
	struct table table = table_of_lines(profile, &view->filter);
	int width = weight_width(profile);
	if (table.entries.count) {
		begin_heading(view);
		fprintf(view->out, "%*s", width + 8, "Self");
		end_heading(view, "Line");
	} else {
		fputs("\nNo samples.\n", view->out);
	}
	size_t shown = min_u64(table.entries.count, view->most_rows);
	for (size_t i = 0; i < shown; i++) {
		const struct entry *entry = &table.entries.items[i];
		const char *path = entry->line.number ? profile->modules.items[entry->line.file] : NULL;
		int used = print_weight(view, entry->self[0], table.all.all, width);
		used += path ? fprintf(view->out, "  %s:%u  ", text_file_name(path), entry->line.number)
		             : fprintf(view->out, "  (no line)  ");
		struct function bare = {profile->functions.items[entry->index].name, "",
		                        profile->functions.items[entry->index].kind};
		print_function(view->out, &view->terminal, &bare, false, used);
		if (path)
			print_source(view, path, entry->line.number, width + 12);
	}
	print_rows_left_out(view, table.entries.count - shown, "line");
	table_free(&table);
}
