// Self time by source line, with the line's text if its file is at hand.
#include <string.h>
#include <sys/stat.h>

#include "base/map.h"
#include "base/text.h"
#include "report/views.h"

struct line {
	uint32_t function;
	struct source_line source;
	uint64_t weight;
};

static int heaviest_first(const void *left, const void *right)
{
	const struct line *a = left, *b = right;
	int order =
	    a->weight != b->weight ? compare_u64(b->weight, a->weight) : compare_u64(a->function, b->function);
	return order ? order : compare_u64(a->source.number, b->source.number);
}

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
		fprintf(view->out, "%*s| %s\n", indent, "", start);
	}
	free(text);
	if (file)
		fclose(file);
}

void view_lines(const struct view *view)
{
	const struct profile *profile = view->profile;
	ARRAY(struct line) lines = {0};
	struct map index = {0};
	uint64_t all = 0;
	array_each (row, &profile->rows) {
		if (!filter_accepts(&view->filter, profile, row))
			continue;
		uint32_t function = profile->nodes.items[row->node].function;
		array_intern(&lines, &index, function, (uint64_t)row->line.file << 32 | row->line.number,
		             {function, row->line, 0})
		    ->weight += row->weight;
		all += row->weight;
	}
	array_sort(&lines, heaviest_first);
	int width = weight_width(profile);
	fprintf(view->out, lines.count ? "\n%*s  Line\n" : "\nNo samples.\n", width + 8, "Self");
	size_t shown = min_u64(lines.count, view->most_rows);
	for (const struct line *line = lines.items; line && line < lines.items + shown; line++) {
		const char *path = line->source.number ? profile->modules.items[line->source.file] : NULL;
		const char *function = profile->functions.items[line->function].name;
		fprintf(view->out, "%7s %*s  ", format_share(line->weight, all).text, width,
		        format_weight(profile, 0, line->weight).text);
		if (!path) {
			fprintf(view->out, "(no line)  %s\n", function);
			continue;
		}
		fprintf(view->out, "%s:%u  %s\n", text_file_name(path), line->source.number, function);
		print_source(view, path, line->source.number, width + 12);
	}
	print_rows_left_out(view->out, lines.count - shown, "line");
	array_free(&lines);
	map_free(&index);
}
