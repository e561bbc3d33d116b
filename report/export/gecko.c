// Version 24 of Gecko's format, which the Firefox Profiler upgrades as it loads. Its samples have no weights,
// so each is written once for every period.
#include <inttypes.h>

#include "base/containers/map.h"
#include "base/text.h"
#include "report/analysis/quality.h"
#include "report/export/exports.h"
#include "report/text/format.h"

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
		const struct node *frame =
		    array_intern(&tables->frames, &tables->frame_of_function, own.function, own.is_inlined, own);
		array_push(&tables->stacks, {stack, (uint32_t)(frame - tables->frames.items)});
		map_put(&tables->stack_of_node, node, 0, stack = (uint32_t)tables->stacks.count);
	}
	return stack - 1;
}

static void put_tables(const struct export *export, const struct tables *tables)
{
	const struct function *functions = export->profile->functions.items;
	FILE *out = export->out;
	fputs(",\n\"stackTable\":{\"schema\":{\"prefix\":0,\"frame\":1},\"data\":[", out);
	array_each (stack, &tables->stacks) {
		fputs(stack == tables->stacks.items ? "[" : ",[", out);
		fprintf(out, stack->caller ? "%u" : "null", stack->caller - 1);
		fprintf(out, ",%u]", stack->function);
	}
	fputs("]},\n\"frameTable\":{\"schema\":{\"location\":0,\"relevantForJS\":1,\"innerWindowID\":2,"
	      "\"implementation\":3,"
	      "\"optimizations\":4,\"line\":5,\"column\":6,\"category\":7,\"subcategory\":8},\"data\":[",
	      out);
	for (size_t i = 0; i < tables->frames.count; i++)
		fprintf(
		    out, "%s[%zu,false,0,null,null,null,null,%d,0]", i ? "," : "", i,
		    (int)class_of(&functions[tables->frames.items[i].function], tables->frames.items[i].is_inlined));
	fputs("]},\n\"stringTable\":[", out);
	array_each (frame, &tables->frames) {
		const struct function *function = &functions[frame->function];
		char *location = must_format(*function->module ? "%s (in %s)" : "%s", function->name,
		                             text_file_name(function->module));
		fputs(frame == tables->frames.items ? "" : ",", out);
		put_json_string(out, location);
		free(location);
	}
	fputs("]}", out);
}

static void put_thread(const struct export *export, const struct sample *first, const struct sample *end,
                       uint64_t unit)
{
	const struct profile *profile = export->profile;
	const struct profile_thread *thread = &profile->threads.items[first->thread];
	const struct profile_process *process = &profile->processes.items[thread->process];
	FILE *out = export->out;
	struct tables tables = {0};
	fprintf(out, "\n{\"tid\":%" PRIu64 ",\"pid\":%u,\"name\":", thread->tid ? thread->tid : first->thread,
	        process->pid);
	put_json_string(out, thread->name);
	fputs(",\"processName\":", out);
	put_json_string(out, process->name);
	fputs(",\"processType\":\"default\",\"registerTime\":0,\"unregisterTime\":null,\"markers\":{\"schema\":{"
	      "\"name\":0,\"startTime\":1,"
	      "\"endTime\":2,\"phase\":3,\"category\":4,\"data\":5},\"data\":[]},\n\"samples\":{\"schema\":{"
	      "\"stack\":0,\"time\":1,"
	      "\"responsiveness\":2},\"data\":[",
	      out);
	uint64_t carried = unit / 2, time = 0, step = weighs_time(profile, 0) ? unit : 0;
	const char *comma = "";
	for (const struct sample *sample = first; sample < end; sample++) {
		uint64_t rows = take_periods(&carried, sample->weight, unit);
		uint32_t stack = rows ? stack_of(&tables, profile, profile->rows.items[sample->row].node) : 0;
		for (uint64_t i = 0; i < rows; i++, comma = ",") {
			time = max_u64(time, sample->time + i * step);
			fprintf(out, "%s[%u,%.3f,0]", comma, stack, (double)time / MILLISECOND);
		}
	}
	fputs("]}", out);
	put_tables(export, &tables);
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
	FILE *out = export->out;
	uint64_t unit = weight_of_row(profile, MOST_ROWS);
	char *title = profile_title(profile);
	fputs("{\"meta\":{\"version\":24,\"processType\":0,\"stackwalk\":1,\"debug\":0,\"gcpoison\":0,"
	      "\"asyncstack\":1,\"shutdownTime\":null,"
	      "\"presymbolicated\":true,\"markerSchema\":[],\"product\":",
	      out);
	put_json_string(out, title);
	free(title);
	fprintf(out, ",\"interval\":%g,\"startTime\":%.3f,\"categories\":[",
	        weighs_time(profile, 0) ? (double)unit / MILLISECOND : 1,
	        (double)profile->start_date / MILLISECOND);
	for (int i = 0; i < CLASS_COUNT; i++)
		fprintf(out, "%s{\"name\":\"%s\",\"color\":\"%s\",\"subcategories\":[\"Other\"]}", i ? "," : "",
		        frame_class_names[i], colours[i]);
	fputs("]},\"libs\":[],\"processes\":[],\"pausedRanges\":[],\"threads\":[", out);
	for (size_t first = 0, end; first < profile->samples.count; first = end) {
		end = profile_end_of_thread(profile, first);
		fputs(first ? "," : "", out);
		put_thread(export, profile->samples.items + first, profile->samples.items + end, unit);
	}
	fputs("]}\n", out);
	return 0;
}
