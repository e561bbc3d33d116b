#include <inttypes.h>
#include <string.h>
#include <time.h>

#include "base/text.h"
#include "report/coverage/coverage.h"
#include "report/export/exports.h"
#include "report/text/format.h"
#include "report/text/json.h"
#include "report/text/terminal.h"

static const struct {
	enum grouping grouping;
	const char *heading, *key;
} tables[] = {
    {BY_ASSEMBLY, "Assembly", "assemblies"}, {BY_CLASS, "Class", "classes"}, {BY_FILE, "File", "files"}};

static int print_tally(FILE *out, struct coverage_count tally)
{
	char fraction[48];
	snprintf(fraction, sizeof fraction, "%" PRIu64 "/%" PRIu64, tally.run, tally.all);
	return fprintf(out, "%7s %-11s", tally.all ? format_share(tally.run, tally.all).text : "-",
	               tally.all ? fraction : "");
}

static void print_groups(const struct coverage *coverage, enum grouping grouping, const char *heading,
                         FILE *out)
{
	struct terminal terminal = terminal_of(fileno(out));
	groups_t groups = coverage_groups(coverage, grouping);
	if (groups.count && heading)
		fprintf(out, "%s %-19s %-18s %-17s %s%s\n", terminal_style(&terminal, STYLE_HEADING), "Statements",
		        "Lines", "Methods", heading, terminal_style(&terminal, STYLE_PLAIN));
	array_each (group, &groups) {
		int used = print_tally(out, group->statements);
		used += print_tally(out, group->lines);
		used += print_tally(out, group->called);
		char *name = shorten_name(group->name, terminal.width ? terminal.width - used - 1 : INT32_MAX);
		fprintf(out, " %s\n", name);
		free(name);
	}
	if (groups.count && heading)
		fputc('\n', out);
	groups_free(&groups);
}

void coverage_print_text(const struct coverage *coverage, FILE *out)
{
	for (size_t i = 0; i < COUNT_OF(tables); i++)
		print_groups(coverage, tables[i].grouping, tables[i].heading, out);
	print_groups(coverage, BY_NOTHING, NULL, out);
}

static json_t *json_of_tally(struct coverage_count tally)
{
	return json_pack("{s:I, s:I}", "run", (json_int_t)tally.run, "all", (json_int_t)tally.all);
}

static json_t *json_of_groups(const struct coverage *coverage, enum grouping grouping)
{
	json_t *list = json_array();
	groups_t groups = coverage_groups(coverage, grouping);
	array_each (group, &groups)
		json_array_append_new(list,
		                      json_pack("{s:s, s:s*, s:o, s:o, s:o}", "name", group->name, "assembly",
		                                grouping == BY_CLASS ? group->assembly : NULL, "statements",
		                                json_of_tally(group->statements), "lines", json_of_tally(group->lines),
		                                "methods", json_of_tally(group->called)));
	groups_free(&groups);
	return list;
}

void coverage_print_json(const struct coverage *coverage, FILE *out)
{
	json_t *totals = json_of_groups(coverage, BY_NOTHING),
	       *all = json_pack("{s:O}", "total", json_array_get(totals, 0));
	for (size_t i = 0; i < COUNT_OF(tables); i++)
		json_object_set_new(all, tables[i].key, json_of_groups(coverage, tables[i].grouping));
	print_json(out, all, JSON_INDENT(1));
	json_decref(totals);
}

// genhtml ends a name at a comma, and merges functions of one name.
static char *name_for_lcov(const struct covered_method *method, struct map *uses)
{
	char *name = must_format("%s:%s", method->class, method->name);
	for (char *comma = name; (comma = strchr(comma, ','));)
		*comma = ';';
	struct text_key key = map_key_of_text(name, 0);
	uint64_t before = map_get(uses, key.key, key.subkey);
	map_put(uses, key.key, key.subkey, before + 1);
	char *unique = before ? must_format("%s #%" PRIu64, name, before + 1) : must_strdup(name);
	free(name);
	return unique;
}

static void print_lcov_file(const struct group *file, FILE *out)
{
	struct map uses = {0};
	struct coverage_count functions = {0};
	fprintf(out, "TN:\nSF:%s\n", file->name);
	array_each (method, &file->methods) {
		covered_lines_t own = lines_of_methods(method, 1);
		char *name = name_for_lcov(*method, &uses);
		if (own.count)
			fprintf(out, "FN:%" PRIu64 ",%s\nFNDA:%" PRIu64 ",%s\n", own.items->number, name,
			        method_calls(*method), name);
		functions.all += own.count > 0;
		functions.run += own.count && method_calls(*method);
		free(name);
		array_free(&own);
	}
	fprintf(out, "FNF:%" PRIu64 "\nFNH:%" PRIu64 "\n", functions.all, functions.run);
	covered_lines_t lines = lines_of_methods(file->methods.items, file->methods.count);
	array_each (line, &lines)
		fprintf(out, "DA:%" PRIu64 ",%" PRIu64 "\n", line->number, line->count);
	fprintf(out, "LF:%" PRIu64 "\nLH:%" PRIu64 "\nend_of_record\n", file->lines.all, file->lines.run);
	array_free(&lines);
	map_free(&uses);
}

void coverage_print_lcov(const struct coverage *coverage, FILE *out)
{
	groups_t files = coverage_groups(coverage, BY_FILE);
	array_each (file, &files)
		print_lcov_file(file, out);
	groups_free(&files);
}

static void print_attribute(FILE *out, const char *before, const char *text)
{
	fputs(before, out);
	put_xml_text(out, text);
	fputc('"', out);
}

// Mono counts no branches.
static void print_rates(FILE *out, struct coverage_count lines)
{
	fprintf(out, " line-rate=\"%.4f\" branch-rate=\"0\" complexity=\"0\"",
	        lines.all ? (double)lines.run / (double)lines.all : 1);
}

static void print_lines(FILE *out, const covered_lines_t *lines)
{
	fputs("<lines>\n", out);
	array_each (line, lines)
		fprintf(out, "<line number=\"%" PRIu64 "\" hits=\"%" PRIu64 "\" branch=\"false\"/>\n", line->number,
		        line->count);
	fputs("</lines>\n", out);
}

static void print_cobertura_method(FILE *out, const struct covered_method *method)
{
	covered_lines_t lines = lines_of_methods(&method, 1);
	struct coverage_count tally = {0, lines.count};
	const char *signature = strstr(method->name, " (");
	char *name = must_strndup(method->name, signature ? (size_t)(signature - method->name) : SIZE_MAX);
	array_each (line, &lines)
		tally.run += line->count > 0;
	print_attribute(out, "<method name=\"", name);
	print_attribute(out, " signature=\"", signature ? signature + 1 : "");
	print_rates(out, tally);
	fputs(">\n", out);
	print_lines(out, &lines);
	fputs("</method>\n", out);
	free(name);
	array_free(&lines);
}

// CI services find a file by its path from the repository's root, which is where they run sonde.
static const char *from_folder(const char *folder, const char *path)
{
	size_t length = strlen(folder);
	return strncmp(path, folder, length) == 0 && path[length] == '/' ? path + length + 1 : path;
}

static void print_cobertura_class(FILE *out, const struct group *class, const char *folder)
{
	covered_lines_t lines = lines_of_methods(class->methods.items, class->methods.count);
	print_attribute(out, "<class name=\"", class->name);
	print_attribute(out, " filename=\"", from_folder(folder, class->methods.items[0]->file));
	print_rates(out, class->lines);
	fputs(">\n<methods>\n", out);
	array_each (method, &class->methods)
		print_cobertura_method(out, *method);
	fputs("</methods>\n", out);
	print_lines(out, &lines);
	fputs("</class>\n", out);
	array_free(&lines);
}

void coverage_print_cobertura(const struct coverage *coverage, FILE *out)
{
	groups_t total = coverage_groups(coverage, BY_NOTHING), assemblies = coverage_groups(coverage, BY_ASSEMBLY);
	groups_t classes = coverage_groups(coverage, BY_CLASS_AND_FILE);
	char *folder = realpath(".", NULL);
	if (!folder)
		folder = must_strdup("/");
	text_make_printable(folder);
	fputs("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<coverage", out);
	print_rates(out, total.items->lines);
	fprintf(out,
	        " lines-covered=\"%" PRIu64 "\" lines-valid=\"%" PRIu64
	        "\" branches-covered=\"0\" branches-valid=\"0\" version=\"sonde " SONDE_VERSION
	        "\" timestamp=\"%jd\">\n<sources><source>",
	        total.items->lines.run, total.items->lines.all, (intmax_t)time(NULL));
	put_xml_text(out, folder);
	fputs("</source></sources>\n<packages>\n", out);
	array_each (assembly, &assemblies) {
		print_attribute(out, "<package name=\"", assembly->name);
		print_rates(out, assembly->lines);
		fputs(">\n<classes>\n", out);
		array_each (class, &classes)
			if (strcmp(class->assembly, assembly->name) == 0)
				print_cobertura_class(out, class, folder);
		fputs("</classes>\n</package>\n", out);
	}
	fputs("</packages>\n</coverage>\n", out);
	free(folder);
	groups_free(&total);
	groups_free(&assemblies);
	groups_free(&classes);
}
