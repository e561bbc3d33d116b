// An annotation as text: its hottest lines, its source, and each piece of its code.
#include <inttypes.h>

#include "base/text.h"
#include "report/annotate/annotation.h"
#include "report/text/format.h"

enum {
	HOTTEST_LINES = 5,
	SHARE_COLUMNS = 14,
	// A row is hot from this part of its table's weight on.
	HOT_PART = 200,
	ROWS_AROUND_HOT = 4,
	// A stretch this short is shown, since the line that stands for it would save little.
	SHORTEST_ELIDED = 4,
	// A piece of code is left out below this part of the heaviest, and after the first few.
	LIGHT_CODE_PART = 50,
	MOST_CODES_SHOWN = 4,
};

struct printer {
	FILE *out;
	const struct terminal *terminal;
	const struct annotation *annotation;
	bool shows_all;
};

static void set_style(const struct printer *printer, enum text_style style)
{
	fputs(terminal_style(printer->terminal, style), printer->out);
}

// Takes the text over, and ends the line.
static void finish_line(const struct printer *printer, enum text_style style, char *text, int used)
{
	set_style(printer, style);
	print_fitted(printer->out, printer->terminal, text, used);
	set_style(printer, STYLE_PLAIN);
	free(text);
}

static void print_table_heading(const struct printer *printer, char *title)
{
	fprintf(printer->out, "\n%s   Self  Total  ", terminal_style(printer->terminal, STYLE_HEADING));
	finish_line(printer, STYLE_HEADING, title, SHARE_COLUMNS + 2);
}

// Returns the style of the row.
static enum text_style print_shares(const struct printer *printer, struct own_weight weight)
{
	uint64_t whole = printer->annotation->weight.total;
	set_style(printer, style_of_share(weight.self, whole));
	fprintf(printer->out, "%7s", weight.self ? format_share(weight.self, whole).text : "");
	set_style(printer, style_of_share(weight.total, whole));
	fprintf(printer->out, "%7s", weight.total > weight.self ? format_share(weight.total, whole).text : "");
	set_style(printer, STYLE_PLAIN);
	return style_of_share(weight.total, whole);
}

static const char *unindented(const char *text)
{
	return text ? text + strspn(text, " ") : "";
}

static void print_summary(const struct printer *printer)
{
	const struct annotation *annotation = printer->annotation;
	const struct profile *profile = annotation->profile;
	print_function(printer->out, printer->terminal, &profile->functions.items[annotation->function], false, 0);
	char *text = must_format("Self %s (%s of the profile), total %s (%s). Shares below are of that total.",
	                         format_weight(profile, 0, annotation->weight.self).text,
	                         format_share(annotation->weight.self, annotation->all).text,
	                         format_weight(profile, 0, annotation->weight.total).text,
	                         format_share(annotation->weight.total, annotation->all).text);
	print_wrapped(printer->out, printer->terminal, text, 0);
	free(text);
	array_each (note, &annotation->notes)
		print_wrapped(printer->out, printer->terminal, *note, fprintf(printer->out, "Note: "));
}

struct hot_line {
	uint64_t coldness;
	const struct annotated_file *file;
	const struct annotated_line *line;
};

static void print_hottest_lines(const struct printer *printer)
{
	const struct annotation *annotation = printer->annotation;
	ARRAY(struct hot_line) lines = {0};
	array_each (file, &annotation->files)
		array_each (line, &file->lines)
			if (line->weight.total > annotation->weight.total / HOT_PART)
				array_push(&lines, {~line->weight.total, file, line});
	array_sort(&lines, compare_keys);
	if (lines.count)
		print_table_heading(printer, must_strdup("Hottest lines"));
	for (size_t i = 0; i < min_u64(lines.count, HOTTEST_LINES); i++) {
		const struct annotated_line *line = lines.items[i].line;
		print_shares(printer, line->weight);
		finish_line(printer, STYLE_PLAIN,
		            must_format("  %s:%u%s%s", text_file_name(lines.items[i].file->path), line->number,
		                        line->text ? "  " : "", unindented(line->text)),
		            SHARE_COLUMNS);
	}
	if (lines.count && annotation->without_line.total) {
		print_shares(printer, annotation->without_line);
		fputs("  (no line)\n", printer->out);
	}
	array_free(&lines);
}

// One for each line or instruction.
struct table_row {
	struct own_weight weight;
	bool is_shown;
};

typedef ARRAY(struct table_row) table_rows_t;

// Where the weight is spread thin, the heaviest rows are hot all the same.
static void choose_rows(const struct printer *printer, table_rows_t *rows, uint64_t whole)
{
	uint64_t heaviest = 0;
	array_each (row, rows)
		heaviest = max_u64(heaviest, row->weight.total);
	uint64_t cold = min_u64(whole / HOT_PART, heaviest / 4);
	for (size_t i = 0; i < rows->count; i++)
		for (size_t near = saturating_sub(i, ROWS_AROUND_HOT);
		     (printer->shows_all || rows->items[i].weight.total > cold) &&
		     near < min_u64(i + ROWS_AROUND_HOT + 1, rows->count);
		     near++)
			rows->items[near].is_shown = true;
	for (size_t i = 0, first = 0; i <= rows->count; i++) {
		if (i < rows->count && !rows->items[i].is_shown)
			continue;
		for (bool is_short = i - first < SHORTEST_ELIDED; is_short && first < i; first++)
			rows->items[first].is_shown = true;
		first = i + 1;
	}
}

// Prints one line for the rows that are left out from `at` on, and returns the next that is shown.
static size_t skip_cold_rows(const struct printer *printer, const table_rows_t *rows, size_t at,
                             const char *noun)
{
	struct own_weight sum = {0};
	size_t first = at;
	for (; at < rows->count && !rows->items[at].is_shown; at++) {
		add_weight(&sum.self, rows->items[at].weight.self);
		add_weight(&sum.total, rows->items[at].weight.total);
	}
	if (at > first) {
		print_shares(printer, sum);
		finish_line(printer, STYLE_FAINT, must_format("  ... %s %s", format_count(at - first).text, noun),
		            SHARE_COLUMNS);
	}
	return at;
}

// Returns whether it left anything out.
static bool print_source(const struct printer *printer, const struct annotated_file *file)
{
	table_rows_t rows = {0};
	size_t shown = 0;
	array_each (line, &file->lines)
		array_push(&rows, {line->weight});
	choose_rows(printer, &rows, printer->annotation->weight.total);
	print_table_heading(printer, must_strdup(file->path));
	for (size_t i = 0; (i = skip_cold_rows(printer, &rows, i, "lines")) < rows.count; i++, shown++) {
		const struct annotated_line *line = &file->lines.items[i];
		if (!line->text && !line->weight.total && !printer->shows_all)
			continue;
		if (line->text && i && rows.items[i - 1].is_shown && line[-1].number + 1 != line->number)
			fprintf(printer->out, "%*s  ...\n", SHARE_COLUMNS, "");
		enum text_style style = print_shares(printer, line->weight);
		finish_line(printer, style,
		            must_format(" %5u%s%s", line->number, line->text && *line->text ? "  " : "",
		                        line->text ? line->text : ""),
		            SHARE_COLUMNS);
	}
	array_free(&rows);
	return shown < file->lines.count;
}

static const char *text_of_line(const struct annotation *annotation, struct file_line line)
{
	array_each (file, &annotation->files)
		if (strcmp(file->path, line.path) == 0 && line.number <= file->source.lines.count)
			return file->source.lines.items[line.number - 1];
	return NULL;
}

static bool is_same_line(struct file_line a, struct file_line b)
{
	return a.number == b.number && (!a.number || strcmp(a.path, b.path) == 0);
}

static bool has_same_inlined(const struct origin *a, const struct origin *b)
{
	bool is_same = a->inlined.count == b->inlined.count && is_same_line(a->innermost, b->innermost);
	for (size_t i = 0; is_same && i < a->inlined.count; i++)
		is_same = strcmp(a->inlined.items[i], b->inlined.items[i]) == 0;
	return is_same;
}

// Of a long chain, the first and the last say most.
static char *describe_inlined(const struct origin *origin, int columns)
{
	size_t count = origin->inlined.count;
	char *first = shorten_name(origin->inlined.items[0], count > 1 ? columns / 2 : columns),
	     *last = shorten_name(origin->inlined.items[count - 1], columns / 2);
	char *names = count == 1   ? must_strdup(first)
	              : count == 2 ? must_format("%s > %s", first, last)
	                           : must_format("%s > %zu more > %s", first, count - 2, last);
	char *text = origin->innermost.path
	                 ? must_format("  inlined %s  %s:%u", names, text_file_name(origin->innermost.path),
	                               origin->innermost.number)
	                 : must_format("  inlined %s", names);
	free(first);
	free(last);
	free(names);
	return text;
}

// `before` is NULL after a gap.
static void print_origin(const struct printer *printer, const struct origin *origin,
                         const struct origin *before)
{
	enum { INDENT = SHARE_COLUMNS + 2, COLUMNS_BESIDE_NAMES = 55, USUAL_WIDTH = 140 };
	bool is_new_line =
	    !before || !is_same_line(origin->own, before->own) || (before->inlined.count && !origin->inlined.count);
	if (is_new_line && (origin->own.path || before)) {
		const char *text = origin->own.path ? text_of_line(printer->annotation, origin->own) : NULL;
		fprintf(printer->out, "%*s", INDENT, "");
		finish_line(printer, STYLE_FAINT,
		            origin->own.path ? must_format("%s:%u%s%s", text_file_name(origin->own.path),
		                                           origin->own.number, text ? "  " : "", unindented(text))
		                             : must_strdup("(no line)"),
		            INDENT);
	}
	if (origin->inlined.count && (is_new_line || !has_same_inlined(origin, before))) {
		int width = printer->terminal->width ? printer->terminal->width : USUAL_WIDTH;
		fprintf(printer->out, "%*s", INDENT, "");
		finish_line(printer, STYLE_MANAGED,
		            describe_inlined(origin, width > 80 ? width - COLUMNS_BESIDE_NAMES : 32), INDENT);
	}
}

static void print_instruction(const struct printer *printer, const struct annotated_code *code,
                              const struct instruction *instruction)
{
	const struct instruction *last = &code->instructions.items[code->instructions.count - 1];
	bool stays =
	    instruction->is_jump && instruction->target >= code->address && instruction->target <= last->address;
	const char *arrow = !stays ? " " : instruction->target <= instruction->address ? "↑" : "↓";
	enum text_style style = print_shares(printer, instruction->weight);
	finish_line(printer, style,
	            must_format("   %c %*" PRIx64 " %s %s%s%s", instruction->is_jump_target ? '>' : ' ',
	                        snprintf(NULL, 0, "%" PRIx64, last->address), instruction->address, arrow,
	                        instruction->text, instruction->callee ? "  # mostly " : "",
	                        instruction->callee ? instruction->callee : ""),
	            SHARE_COLUMNS);
}

static char *describe_code(const struct annotation *annotation, const struct annotated_code *code)
{
	const struct function *host = &annotation->profile->functions.items[code->host];
	struct short_text share = format_share(code->weight.total, annotation->weight.total);
	if (code->host != annotation->function)
		return must_format("Instructions, %s, %s, inlined into %s", code->architecture, share.text, host->name);
	return annotation->codes.count == 1
	           ? must_format("Instructions, %s", code->architecture)
	           : must_format("Instructions, %s, %s, in the %s at 0x%" PRIx64, code->architecture, share.text,
	                         host->kind == FUNCTION_MANAGED ? "compilation" : "code", code->address);
}

// Returns whether it left anything out.
static bool print_code(const struct printer *printer, const struct annotated_code *code)
{
	table_rows_t rows = {0};
	size_t shown = 0;
	array_each (instruction, &code->instructions)
		array_push(&rows, {instruction->weight});
	choose_rows(printer, &rows, code->weight.total);
	print_table_heading(printer, describe_code(printer->annotation, code));
	for (size_t i = 0; (i = skip_cold_rows(printer, &rows, i, "instructions")) < rows.count; i++, shown++) {
		const struct instruction *instruction = &code->instructions.items[i];
		bool follows_shown = i && rows.items[i - 1].is_shown;
		if (follows_shown && instruction[-1].address + instruction[-1].size != instruction->address)
			fprintf(printer->out, "%*s  ...\n", SHARE_COLUMNS, "");
		print_origin(printer, instruction->origin, follows_shown ? instruction[-1].origin : NULL);
		print_instruction(printer, code, instruction);
	}
	array_free(&rows);
	return shown < code->instructions.count;
}

void print_annotation(FILE *out, const struct terminal *terminal, const struct annotation *annotation,
                      bool shows_all)
{
	const struct printer printer = {out, terminal, annotation, shows_all};
	const struct annotated_code *codes = annotation->codes.items;
	bool has_left_out = false;
	size_t shown = 0;
	print_summary(&printer);
	print_hottest_lines(&printer);
	array_each (file, &annotation->files)
		has_left_out |= print_source(&printer, file);
	for (; shown < annotation->codes.count &&
	       (shows_all ||
	        (shown < MOST_CODES_SHOWN && codes[shown].weight.total >= codes->weight.total / LIGHT_CODE_PART));
	     shown++)
		has_left_out |= print_code(&printer, &codes[shown]);
	size_t more = annotation->codes.count - shown;
	if (more)
		fprintf(out, "\n--all shows the cold stretches, and %zu lighter piece%s of code.\n", more,
		        plural(more));
	else if (has_left_out)
		fputs("\n--all shows the cold stretches.\n", out);
}
