#include <mono/metadata/metadata.h>
#include <mono/metadata/row-indexes.h>
#include <mono/metadata/tokentype.h>

#include "runtime-hooks/mono/coverage/coverage.h"

static _Thread_local struct statements *being_filled;

static void add_statement(struct statements *statements, struct statement statement)
{
	size_t place = array_count_up_to(&statements->list, statement.offset);
	if (place && statements->list.items[place - 1].offset == statement.offset) {
		statements->list.items[place - 1].count += statement.count;
		return;
	}
	array_insert(&statements->list, place, statement);
}

static void take_statement(UNUSED MonoProfiler *profiler, const MonoProfilerCoverageData *data)
{
	add_statement(being_filled, (struct statement){data->il_offset, data->counter, data->line, data->column});
	if (!being_filled->file && data->file_name)
		being_filled->file = must_strdup(data->file_name);
}

// Mono aborts when it is asked about a method that should have a body and has none.
static bool has_body(MonoMethod *method)
{
	const MonoTableInfo *table =
	    mono_image_get_table_info(mono_class_get_image(mono_method_get_class(method)), MONO_TABLE_METHOD);
	int row = (int)mono_metadata_token_index(mono_method_get_token(method));
	return row && row <= mono_table_info_get_rows(table) &&
	       mono_metadata_decode_row_col(table, row - 1, MONO_METHOD_RVA);
}

void statements_add(struct statements *statements, MonoProfilerHandle handle, MonoMethod *method)
{
	being_filled = statements;
	if (has_body(method))
		mono_profiler_get_coverage_data(handle, method, take_statement);
}

void statements_merge(struct statements *to, const struct statements *from)
{
	array_each (statement, &from->list)
		add_statement(to, *statement);
	if (!to->file && from->file)
		to->file = must_strdup(from->file);
}

void statements_free(struct statements *statements)
{
	array_free(&statements->list);
	free(statements->file);
	statements->file = NULL;
}
