#include <string.h>

#include "report/coverage/coverage.h"

// Compilers give this line to statements that are in no source.
enum { HIDDEN_LINE = 0xfeefee };

static int by_number(const void *left, const void *right)
{
	const struct covered_line *a = left, *b = right;
	return a->number != b->number ? compare_u64(a->number, b->number) : compare_u64(b->count, a->count);
}

covered_lines_t lines_of_methods(const struct covered_method *const *methods, size_t count)
{
	covered_lines_t lines = {0};
	size_t kept = 0;
	for (size_t i = 0; i < count; i++)
		array_each (statement, &methods[i]->statements)
			if (*methods[i]->file && statement->line && statement->line != HIDDEN_LINE)
				array_push(&lines, {statement->line, statement->count});
	array_sort(&lines, by_number);
	array_each (line, &lines)
		if (!kept || lines.items[kept - 1].number != line->number)
			lines.items[kept++] = *line;
	lines.count = kept;
	return lines;
}

// A loop may lead back to its first statement, so this can be too high.
uint64_t method_calls(const struct covered_method *method)
{
	array_each (statement, &method->statements)
		if (statement->count)
			return statement->count;
	return 0;
}

static int by_file(const void *left, const void *right)
{
	const struct covered_method *a = *(const struct covered_method *const *)left,
	                            *b = *(const struct covered_method *const *)right;
	int order = strcmp(a->file, b->file);
	return order ? order
	       : a->statements.items->line != b->statements.items->line
	           ? compare_u64(a->statements.items->line, b->statements.items->line)
	           : (a > b) - (a < b);
}

static void add_up(struct group *group)
{
	array_sort(&group->methods, by_file);
	for (size_t first = 0, end = 0; first < group->methods.count; first = end) {
		while (end < group->methods.count &&
		       strcmp(group->methods.items[end]->file, group->methods.items[first]->file) == 0)
			end++;
		covered_lines_t lines = lines_of_methods(group->methods.items + first, end - first);
		group->lines.all += lines.count;
		array_each (line, &lines)
			group->lines.run += line->count > 0;
		array_free(&lines);
	}
	array_each (method, &group->methods) {
		group->called.all++;
		group->called.run += method_calls(*method) > 0;
		group->statements.all += (*method)->statements.count;
		array_each (statement, &(*method)->statements)
			group->statements.run += statement->count > 0;
	}
}

static int by_assembly_and_name(const void *left, const void *right)
{
	const struct group *a = left, *b = right;
	int order = strcmp(a->assembly, b->assembly);
	order = order ? order : strcmp(a->name, b->name);
	return order ? order : strcmp(a->methods.items[0]->file, b->methods.items[0]->file);
}

groups_t coverage_groups(const struct coverage *coverage, enum grouping grouping)
{
	groups_t groups = {0};
	struct map index = {0};
	bool is_by_class = grouping == BY_CLASS || grouping == BY_CLASS_AND_FILE,
	     is_by_file = grouping == BY_FILE || grouping == BY_CLASS_AND_FILE;
	if (grouping == BY_NOTHING)
		array_push(&groups, {"", "Total"});
	array_each (method, &coverage->methods) {
		const struct covered_assembly *assembly = &coverage->assemblies.items[method->assembly];
		if (!assembly->is_shown || !method->statements.count || (is_by_file && !*method->file))
			continue;
		// One source file may be compiled into several assemblies.
		const char *owner = grouping == BY_FILE ? "" : assembly->name, *name = is_by_class  ? method->class
		                                                                       : is_by_file ? method->file
		                                                                                    : owner;
		struct text_key key = map_key_of_text(
		    name, map_key_of_text(owner, is_by_file ? map_key_of_text(method->file, 0).key : 0).key);
		struct group *group = grouping == BY_NOTHING
		                          ? groups.items
		                          : array_intern(&groups, &index, key.key, key.subkey, {owner, name});
		array_push(&group->methods, method);
	}
	array_each (group, &groups)
		add_up(group);
	if (grouping != BY_NOTHING)
		array_sort(&groups, by_assembly_and_name);
	map_free(&index);
	return groups;
}

void groups_free(groups_t *groups)
{
	array_each (group, groups)
		array_free(&group->methods);
	array_free(groups);
}
