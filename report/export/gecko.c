// Version 24 of Gecko's format, which the Firefox Profiler upgrades as it loads. Its samples have no weights,
// so each is written once for every period.
#include "base/containers/map.h"
#include "base/text.h"
#include "report/analysis/quality.h"
#include "report/export/exports.h"
#include "report/text/format.h"
#include "report/text/json.h"

enum { MOST_ROWS = 3000000 };

// A thread has tables of its own.
struct tables {
	struct map stack_of_node, frame_of_function;
	ARRAY(struct node) stacks; // `caller` is one past the caller's row, and `function` the frame's
	ARRAY(struct node) frames;
	ARRAY(uint32_t) path;
};

static uint32_t stack_of(struct tables *tables, const struct profile *profile, uint32_t node)
{
	for (; node && !map_get(&tables->stack_of_node, node, 0); node = profile->nodes.items[node].caller)
		array_push(&tables->path, node);
	uint32_t stack = (uint32_t)map_get(&tables->stack_of_node, node, 0);
	while (tables->path.count) {
		node = tables->path.items[--tables->path.count];
		struct node own = profile->nodes.items[node];
		uint32_t frame =
		    array_intern_index(&tables->frames, &tables->frame_of_function, own.function, own.is_inlined, own);
		array_push(&tables->stacks, {stack, frame});
		map_put(&tables->stack_of_node, node, 0, stack = (uint32_t)tables->stacks.count);
	}
	return stack - 1;
}

// A table's schema numbers its columns.
static void open_table(struct json_stream *json, const char *name, const char *const *columns)
{
	json_t *numbers = json_object();
	for (size_t i = 0; columns[i]; i++)
		json_object_set_new(numbers, columns[i], json_count(i));
	stream_open(json, name, '{');
	stream_members(json, json_pack("{s:o}", "schema", numbers));
	stream_open(json, "data", '[');
}

#define COLUMNS(...) ((const char *[]){__VA_ARGS__, NULL})

static void close_table(struct json_stream *json)
{
	stream_close(json, ']');
	stream_close(json, '}');
}

static void put_tables(struct json_stream *json, const struct profile *profile, const struct tables *tables)
{
	open_table(json, "stackTable", COLUMNS("prefix", "frame"));
	array_each (stack, &tables->stacks)
		stream_row(json, (int64_t[]){stack->caller ? (int64_t)stack->caller - 1 : CELL_NULL, stack->function},
		           2);
	close_table(json);
	open_table(json, "frameTable",
	           COLUMNS("location", "relevantForJS", "innerWindowID", "implementation", "optimizations", "line",
	                   "column", "category", "subcategory"));
	array_each (frame, &tables->frames) {
		const struct function *function = &profile->functions.items[frame->function];
		int64_t row[] = {
		    frame - tables->frames.items,          CELL_FALSE, 0, CELL_NULL, CELL_NULL, CELL_NULL, CELL_NULL,
		    class_of(function, frame->is_inlined), 0};
		stream_row(json, row, COUNT_OF(row));
	}
	close_table(json);
	stream_open(json, "stringTable", '[');
	array_each (frame, &tables->frames) {
		const struct function *function = &profile->functions.items[frame->function];
		char *location = must_format(*function->module ? "%s (in %s)" : "%s", function->name,
		                             text_file_name(function->module));
		stream_text(json, location);
		free(location);
	}
	stream_close(json, ']');
}

static void put_thread(struct json_stream *json, const struct profile *profile, const struct sample *first,
                       const struct sample *end, uint64_t unit)
{
	const struct profile_thread *thread = &profile->threads.items[first->thread];
	const struct profile_process *process = &profile->processes.items[thread->process];
	struct tables tables = {0};
	stream_open(json, NULL, '{');
	stream_members(json, json_pack("{s:o, s:o, s:s, s:s, s:s, s:i, s:n}", "tid",
	                               json_count(thread->tid ? thread->tid : first->thread), "pid",
	                               json_count(process->pid), "name", thread->name, "processName", process->name,
	                               "processType", "default", "registerTime", 0, "unregisterTime"));
	open_table(json, "markers", COLUMNS("name", "startTime", "endTime", "phase", "category", "data"));
	close_table(json);
	open_table(json, "samples", COLUMNS("stack", "time", "responsiveness"));
	uint64_t carried = unit / 2, time = 0, step = weighs_time(profile, 0) ? unit : 0;
	for (const struct sample *sample = first; sample < end; sample++) {
		uint64_t rows = take_periods(&carried, sample->weight, unit);
		uint32_t stack = rows ? stack_of(&tables, profile, profile->rows.items[sample->row].node) : 0;
		for (uint64_t i = 0; i < rows; i++) {
			time = max_u64(time, sample->time + i * step);
			stream_open(json, NULL, '[');
			stream_count(json, stack);
			stream_real(json, "%.3f", (double)time / MILLISECOND);
			stream_count(json, 0);
			stream_close(json, ']');
		}
	}
	close_table(json);
	put_tables(json, profile, &tables);
	stream_close(json, '}');
	map_free(&tables.stack_of_node);
	map_free(&tables.frame_of_function);
	array_free(&tables.stacks);
	array_free(&tables.frames);
	array_free(&tables.path);
}

int export_gecko(const struct export *export)
{
	static const char *const colours[CLASS_COUNT] = {"yellow", "green",       "lightblue",
	                                                 "purple", "transparent", "grey"};
	const struct profile *profile = export->profile;
	struct json_stream json = {export->out};
	uint64_t unit = weight_of_row(profile, MOST_ROWS);
	char *title = profile_title(profile);
	json_t *categories = json_array();
	for (int i = 0; i < CLASS_COUNT; i++)
		json_array_append_new(categories, json_pack("{s:s, s:s, s:[s]}", "name", frame_class_names[i], "color",
		                                            colours[i], "subcategories", "Other"));
	json_t *meta = json_pack("{s:i, s:i, s:i, s:i, s:i, s:i, s:n, s:b, s:[], s:s, s:f, s:f, s:o}", "version",
	                         24, "processType", 0, "stackwalk", 1, "debug", 0, "gcpoison", 0, "asyncstack", 1,
	                         "shutdownTime", "presymbolicated", true, "markerSchema", "product", title,
	                         "interval", weighs_time(profile, 0) ? (double)unit / MILLISECOND : 1, "startTime",
	                         (double)profile->start_date / MILLISECOND, "categories", categories);
	free(title);
	stream_open(&json, NULL, '{');
	stream_members(&json,
	               json_pack("{s:o, s:[], s:[], s:[]}", "meta", meta, "libs", "processes", "pausedRanges"));
	stream_open(&json, "threads", '[');
	for (size_t first = 0, end; first < profile->samples.count; first = end) {
		end = profile_end_of_thread(profile, first);
		put_thread(&json, profile, profile->samples.items + first, profile->samples.items + end, unit);
	}
	stream_close(&json, ']');
	stream_close(&json, '}');
	putc('\n', export->out);
	return 0;
}
