// The stacks whose live bytes keep growing, and the heap's summary as JSON.
#include "base/text.h"
#include "report/analysis/growth.h"
#include "report/views/views.h"
#include "report/waits/own_code.h"

enum { FEW_STACKS = 5, FEW_FRAMES = 4, MOST_IN_JSON = 100, MOST_FRAMES = 64 };

static uint64_t per_second(const struct growth *growth)
{
	return (uint64_t)((double)growth->bytes / (double)max_u64(growth->time, MILLISECOND) * SECOND) %
	       LARGEST_WEIGHT;
}

// The innermost frame, and then the program's own, or with --all every frame.
static void print_stack(const struct view *view, const struct own_code *code, const struct growth *growth,
                        int used)
{
	const struct profile *profile = view->profile;
	const struct node *nodes = profile->nodes.items;
	bool shows_all = view->most_rows == SIZE_MAX;
	uint32_t node = growth->node;
	for (size_t count = 0; node && count < (shows_all ? MOST_FRAMES : FEW_FRAMES); count++) {
		print_function(view->out, &view->terminal, &profile->functions.items[nodes[node].function],
		               nodes[node].is_inlined, count ? fprintf(view->out, "%*s  from ", used, "") : used);
		node = nodes[node].caller;
		if (!shows_all && own_code_rank(code, node) < own_code_rank(code, growth->node))
			break;
		node = shows_all ? node : code->nearest[node];
	}
}

void view_growth(const struct view *view)
{
	const struct profile *profile = view->profile;
	if (!profile->heap.interval || profile->heap.is_of_several_logs || !profile->heap.peak)
		return;
	growths_t growing = find_growing_stacks(profile);
	if (!growing.count) {
		fputs("\nNo stack's live bytes keep growing.\n", view->out);
		return;
	}
	struct own_code code = own_code_of(profile);
	size_t shown = min_u64(growing.count, view->most_rows == SIZE_MAX ? SIZE_MAX : FEW_STACKS);
	print_heading(view, "Stack whose live bytes keep growing", "%9s %11s %9s", "Grew by", "Rate", "Up to");
	for (const struct growth *growth = growing.items; growth < growing.items + shown; growth++) {
		int used = fprintf(view->out, "%9s %9s/s %9s  ", format_bytes(growth->bytes).text,
		                   format_bytes(per_second(growth)).text, format_bytes(growth->highest).text);
		print_stack(view, &code, growth, used);
		const struct profile_process *process = &profile->processes.items[growth->process];
		const char *file = profile->modules.items[growth->line.file].path;
		char *line = file && growth->line.number
		                 ? must_format("allocates at %s:%u, ", text_file_name(file), growth->line.number)
		                 : must_strdup("");
		char *place = must_format("%sin %s (%u)", line, process->name, process->pid);
		print_fitted(view->out, &view->terminal, place, fprintf(view->out, "%*s  ", used, ""));
		free(place);
		free(line);
	}
	print_rows_left_out(view, growing.count - shown, "stack");
	own_code_free(&code);
	array_free(&growing);
}

static json_t *json_of_growing(const struct profile *profile)
{
	growths_t growing = find_growing_stacks(profile);
	json_t *list = json_array();
	for (size_t i = 0; i < min_u64(growing.count, MOST_IN_JSON); i++) {
		const struct growth *growth = &growing.items[i];
		json_t *stack = json_array();
		for (uint32_t node = growth->node; node && json_array_size(stack) < MOST_FRAMES;
		     node = profile->nodes.items[node].caller)
			json_array_append_new(
			    stack, json_string(profile->functions.items[profile->nodes.items[node].function].name));
		json_array_append_new(
		    list, json_pack("{s:o, s:o, s:o, s:o, s:o}", "bytes", json_count(growth->bytes), "bytes_per_second",
		                    json_count(per_second(growth)), "highest", json_count(growth->highest), "pid",
		                    json_count(profile->processes.items[growth->process].pid), "stack", stack));
	}
	array_free(&growing);
	return list;
}

json_t *json_of_heap(const struct profile *profile)
{
	const struct heap_summary *heap = &profile->heap;
	json_t *all =
	    json_pack("{s:o, s:o, s:o, s:o}", "interval", json_count(heap->interval), "samples",
	              json_count(profile->totals[TOTAL_HEAP_SAMPLES]), "allocated",
	              json_count(heap->allocated.bytes), "allocated_objects", json_count(heap->allocated.objects));
	if (!heap->is_of_several_logs)
		json_object_update_new(
		    all, json_pack("{s:o, s:o, s:o, s:o, s:{s:o, s:o, s:o, s:o}, s:o}", "live",
		                   json_count(heap->live.bytes), "live_objects", json_count(heap->live.objects), "peak",
		                   json_count(heap->peak), "peak_time", json_count(heap->peak_time), "rss", "time",
		                   json_count(heap->resident.time), "bytes", json_count(heap->resident.all),
		                   "anonymous", json_count(heap->resident.anonymous), "heap",
		                   json_count(heap->resident.live), "growing", json_of_growing(profile)));
	return all;
}
