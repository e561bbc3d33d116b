// Time by source line, with the line's text if its file is at hand.
#include <string.h>
#include <unistd.h>

#include "base/system/files.h"
#include "base/system/source_stamp.h"
#include "base/text.h"
#include "report/views/views.h"

static bool has_name_of_source(const char *path)
{
	static const char endings[] = "c h cc cpp cxx c++ C hh hpp hxx h++ H inc inl ipp tcc tpp def y l S s asm "
	                              "m mm cu cuh rs go zig d nim swift "
	                              "f for f90 f95 f03 f08 F F90 adb ads pas pp cob cbl ml hs jl cr v vala cs fs "
	                              "vb java kt scala groovy clj "
	                              "js mjs cjs jsx ts mts cts tsx py pyx pxd rb php lua";
	const char *dot = strrchr(text_file_name(path), '.');
	// The headers of C++'s library have no ending.
	return dot ? text_is_in_list(dot + 1, endings, ' ') : strstr(path, "/include/c++/") && !strstr(path, "..");
}

// A log can name any file, and so can a program's debug information. Gives NULL unless it is source, and the
// very file that was there during the recording.
static FILE *open_source(const struct module *source)
{
	enum { LARGEST_FILE = 32 << 20 };
	struct stat status;
	int file = source->source_stamp && has_name_of_source(source->path) ? open_regular_file(source->path) : -1;
	if (file < 0)
		return NULL;
	bool is_same = fstat(file, &status) == 0 && source_stamp_of(&status) == source->source_stamp &&
	               status.st_size < LARGEST_FILE;
	FILE *stream = is_same ? fdopen(file, "r") : NULL;
	if (!stream)
		close(file);
	return stream;
}

static void print_source(const struct view *view, struct source_line line, int indent)
{
	enum { LONGEST = 100 };
	FILE *file = open_source(&view->profile->modules.items[line.file]);
	char *text = NULL;
	size_t size = 0;
	while (file && line.number && getline(&text, &size, file) > 0)
		line.number--;
	if (text && !line.number) {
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
