// docs/reports.md lists the keys.
#include "report/waits/json.h"
#include "report/analysis/commands.h"
#include "report/analysis/quality.h"
#include "report/analysis/rates.h"
#include "report/views/views.h"

static void set_function(json_t *object, const struct profile *profile, uint32_t index)
{
	static const char *const kinds[FUNCTION_KIND_COUNT] = {"native", "managed", "stub", "marker", "kernel"};
	const struct function *function = &profile->functions.items[index];
	json_object_update_new(object, json_pack("{s:s, s:s, s:s}", "name", function->name, "module",
	                                         function->module, "kind", kinds[function->kind]));
}

static void set_events(json_t *object, const struct profile *profile, const struct entry *entry,
                       const char *key)
{
	const char *const *names = (const char *const *)profile->events.items;
	json_t *events = json_object();
	for (size_t i = 0; i < profile->events.count; i++) {
		struct rate rate;
		json_t *event = json_pack("{s:o}", key, json_count(entry->self[i]));
		if (rate_of(names, profile->events.count, i, &rate) && entry->self[rate.denominator])
			json_object_set_new(
			    event, rate.key,
			    json_real(rate_value(&rate, (double)entry->self[i], (double)entry->self[rate.denominator])));
		json_object_set_new(events, names[i], event);
	}
	json_object_set_new(object, "events", events);
}

static json_t *json_of_titles(const struct profile *profile, const struct entry *entry)
{
	json_t *list = json_array();
	titles_t titles = titles_of(profile, entry);
	array_each (title, &titles)
		json_array_append_new(
		    list, json_pack("{s:s, s:o}", "title", title->text, "running", json_count(title->weight)));
	array_free(&titles);
	return list;
}

static json_t *json_of_entry(const struct profile *profile, const struct entry *entry, enum view_kind kind)
{
	json_t *object = json_object();
	const struct profile_thread *thread = kind == VIEW_THREADS ? &profile->threads.items[entry->index] : NULL;
	if (thread) {
		const struct profile_process *process = &profile->processes.items[thread->process];
		json_object_update_new(object, json_pack("{s:s, s:o, s:s, s:o, s:b}", "name", thread->name, "tid",
		                                         json_count(thread->tid), "process", process->name, "pid",
		                                         json_count(process->pid), "slept_throughout",
		                                         thread->slept_throughout));
	} else if (kind == VIEW_PROCESSES) {
		const struct profile_process *process = &profile->processes.items[entry->index];
		json_object_update_new(object, json_pack("{s:s, s:o, s:s?, s:o}", "name", process->name, "pid",
		                                         json_count(process->pid), "command", process->command,
		                                         "titles", json_of_titles(profile, entry)));
	} else if (kind == VIEW_REGIONS) {
		const struct profile_region *region = &profile->regions.items[entry->index];
		json_object_update_new(object, json_pack("{s:s, s:s, s:o, s:o, s:o}", "name", region->name, "path",
		                                         region->path, "count", json_count(region->count), "elapsed",
		                                         json_count(region->elapsed), "self", json_count(entry->own)));
	} else {
		set_function(object, profile, entry->index);
		json_object_set_new(object, "self", json_count(entry->self[0]));
	}
	if (kind == VIEW_LINES)
		json_object_update_new(
		    object, json_pack("{s:s?, s:o}", "file", profile->modules.items[entry->line.file].path, "line",
		                      entry->line.number ? json_count(entry->line.number) : json_null()));
	if (entry->callee)
		json_object_set_new(object, "callee", json_string(profile->functions.items[entry->callee].name));
	json_object_set_new(object, "total", json_count(entry->total.all));
	for (int state = 0; state < STATE_COUNT && profile->mode == MODE_WALL; state++)
		json_object_set_new(object, state_names[state], json_count(entry->total.by_state[state]));
	if (profile->events.count > 1)
		set_events(object, profile, entry, kind == VIEW_REGIONS ? "total" : "self");
	return object;
}

static uint64_t add_table(const struct view *view, enum view_kind kind, json_t *list)
{
	struct table table = kind == VIEW_FUNCTIONS ? table_of_functions(view->profile, &view->filter, view->order)
	                     : kind == VIEW_REGIONS ? table_of_regions(view->profile, &view->filter)
	                     : kind == VIEW_LINES
	                         ? table_of_view_lines(view)
	                         : table_of_threads(view->profile, &view->filter, kind == VIEW_PROCESSES);
	array_each (entry, &table.entries)
		json_array_append_new(list, json_of_entry(view->profile, entry, kind));
	table_free(&table);
	return table.all.all;
}

// Flat, since many parsers cannot nest as deep as a stack.
static uint64_t add_tree(const struct view *view, enum view_kind kind, json_t *list)
{
	struct tree tree = tree_of_view(view, kind);
	array_each (branch, &tree.branches) {
		json_t *object = json_pack("{s:o}", "depth", json_count(branch->depth));
		set_function(object, view->profile, branch->function);
		json_object_update_new(object, json_pack("{s:b, s:o, s:o*}", "inlined", branch->is_inlined, "total",
		                                         json_count(branch->total), "self",
		                                         kind == VIEW_TREE ? json_count(branch->self) : NULL));
		json_array_append_new(list, object);
	}
	tree_free(&tree);
	return tree.all;
}

static uint64_t add_waits(const struct view *view, UNUSED enum view_kind kind, json_t *list)
{
	enum { SMALLEST_PART = 1000 };
	uint64_t total = 0;
	struct filter filter = {profile_has_worker(view->profile)};
	struct wait_entry all = rank_waits(view->profile, &filter);
	json_t *waits = json_of_waits(view->profile, &all, SIZE_MAX, SMALLEST_PART);
	json_array_extend(list, waits);
	json_decref(waits);
	array_each (wait, &all.causes)
		add_weight(&total, wait->time);
	wait_entry_free(&all);
	return total;
}

static json_t *json_of_quality(const struct profile *profile)
{
	const uint64_t *totals = profile->totals;
	json_t *summary = json_array();
	quality_t lines = quality_of(profile);
	array_each (line, &lines)
		json_array_append_new(summary, json_pack("{s:s, s:s}", "label", line->label, "text", line->text));
	quality_free(&lines);
	return json_pack(
	    "{s:s?, s:o, s:o, s:o, s:o, s:o, s:b, s:o}", "engine", profile->engine, "samples",
	    json_count(totals[TOTAL_INTERRUPTS]), "dropped",
	    json_count(totals[TOTAL_DROPPED_BY_LIMIT] + totals[TOTAL_DROPPED_BUFFER_FULL] +
	               totals[TOTAL_DROPPED_UNFINISHED]),
	    "cpu_time_used", json_count(totals[TOTAL_CPU_USED]), "stacks", json_count(profile_stack_count(profile)),
	    "whole_stacks", json_count(totals[TOTAL_STACKS_WHOLE]), "is_complete",
	    profile->is_finished && !profile->loss.is_cut && !profile->loss.damaged_chunks, "summary", summary);
}

void view_json(const struct view *view, enum view_kind kind, unsigned sections)
{
	static const char *const modes[] = {"cpu", "wall", "event"};
	static const char *const keys[] = {"functions", "tree",      "callers", "lines",
	                                   "threads",   "processes", "regions", "waits"};
	const struct profile *profile = view->profile;
	json_t *list = json_array();
	uint64_t total = (kind == VIEW_TREE || kind == VIEW_CALLERS ? add_tree
	                  : kind == VIEW_WAITS                      ? add_waits
	                                                            : add_table)(view, kind, list);
	json_t *all = json_pack("{s:s?, s:s, s:s, s:o, s:o, s:o, s:o, s:o}", "command", profile->command, "mode",
	                        modes[profile->mode], "unit", weight_unit(profile), "period",
	                        json_count(profile->period), "duration", json_count(profile->duration), "total",
	                        json_count(total), "quality", json_of_quality(profile),
	                        kind == VIEW_FUNCTIONS && view->by_module ? "modules" : keys[kind], list);
	json_object_set_new(all, "runs", json_count(profile_run_count(profile)));
	if (kind == VIEW_FUNCTIONS && profile->regions.count > 1) {
		json_object_set_new(all, "regions", list = json_array());
		add_table(view, VIEW_REGIONS, list);
	}
	if (profile->mode == MODE_WALL)
		json_object_set_new(all, "deadlocks", json_of_deadlocks(profile));
	if (profile->heap.interval)
		json_object_set_new(all, "heap", json_of_heap(profile));
	if (sections)
		json_object_set_new(all, "runtime", json_of_runtime(profile->runtime, sections));
	print_json(view->out, all, JSON_INDENT(1) | JSON_REAL_PRECISION(6));
}
