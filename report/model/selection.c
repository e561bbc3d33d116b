#include "report/model/selection.h"

#include <string.h>

#include "base/containers/map.h"
#include "base/text.h"
#include "report/model/managed.h"

// `id` is UINT64_MAX for what has none.
static bool is_listed(const char *list, uint64_t id, const char *name)
{
	bool found = !list;
	for (const char *item = list; item && !found; item = strchr(item, ',') ? strchr(item, ',') + 1 : NULL) {
		uint64_t number;
		char *word = must_strndup(item, strcspn(item, ","));
		found = id != UINT64_MAX && text_to_number(word, &number) ? number == id
		                                                          : *word && name_matches(name, word);
		free(word);
	}
	return found;
}

static bool *choose_threads(const struct profile *profile, const struct selection *selection,
                            struct error *error)
{
	bool *is_chosen = must_calloc(profile->threads.count, sizeof *is_chosen), has_process = false,
	     has_thread = false, has_name = false;
	array_each (process, &profile->processes)
		has_name |= is_listed(selection->process, process->pid, process->name);
	for (size_t i = 1; i < profile->threads.count; i++) {
		const struct profile_thread *thread = &profile->threads.items[i];
		const struct profile_process *process = &profile->processes.items[thread->process];
		bool is_in_process = is_listed(selection->process, process->pid,
		                               has_name || !process->command ? process->name : process->command);
		has_process |= is_in_process;
		has_thread |= is_chosen[i] = is_in_process && is_listed(selection->thread, thread->tid, thread->name);
	}
	if (selection->process && !has_process)
		fail(error, "no process matches '%s'; 'sonde report --by process' lists them", selection->process);
	else if (selection->thread && !has_thread)
		fail(error, "no thread matches '%s'; 'sonde report --threads' lists them", selection->thread);
	else
		return is_chosen;
	free(is_chosen);
	return NULL;
}

// Those whose stack has a function that is marked. Frees the marks.
static bool *nodes_below(const struct profile *profile, bool *is_marked, bool leaves_out_inlined, bool *has_any)
{
	bool *is_below = must_calloc(profile->nodes.count, sizeof *is_below);
	*has_any = false;
	for (size_t i = 1; i < profile->nodes.count; i++) {
		const struct node *node = &profile->nodes.items[i];
		is_below[i] =
		    is_below[node->caller] || (is_marked[node->function] && !(leaves_out_inlined && node->is_inlined));
		*has_any |= is_below[i];
	}
	free(is_marked);
	return is_below;
}

static bool *choose_nodes(const struct profile *profile, const struct selection *selection, struct error *error)
{
	const struct shaping *shaping = &selection->shaping;
	bool has_root = shaping->root || shaping->root_function, has_match, has_any_root;
	bool *matches = must_calloc(profile->functions.count, sizeof *matches),
	     *is_root = must_calloc(profile->functions.count, sizeof *is_root);
	for (uint32_t i = 1; i < profile->functions.count; i++) {
		matches[i] = !selection->match || name_matches(profile->functions.items[i].name, selection->match);
		is_root[i] = !has_root || shaping_is_root(shaping, profile, i);
	}
	bool *is_chosen = nodes_below(profile, matches, false, &has_match);
	bool *is_rooted = nodes_below(profile, is_root, has_root && shaping->leaves_out_inlined, &has_any_root);
	for (size_t i = 0; i < profile->nodes.count; i++)
		is_chosen[i] = i ? is_chosen[i] && is_rooted[i] : !selection->match && !has_root;
	free(is_rooted);
	if (selection->match && !has_match)
		fail(error, "no function matches '%s'; 'sonde report --all' lists them", selection->match);
	else if (has_root && !has_any_root)
		fail(error, "no function%s matches '%s'; 'sonde report --all' lists them",
		     shaping->leaves_out_inlined ? " that is not inlined" : "",
		     shaping->root ? shaping->root : profile->functions.items[shaping->root_function].name);
	else
		return is_chosen;
	free(is_chosen);
	return NULL;
}

static bool choose_regions(struct profile *profile, const char *list, struct error *error)
{
	bool has_any = false;
	array_each (region, &profile->regions) {
		region->is_left_out = !region->depth || !is_listed(list, UINT64_MAX, region->path);
		has_any |= !region->is_left_out;
	}
	return has_any || fail(error, "no region matches '%s'; 'sonde report --by region' lists them", list);
}

static uint64_t share_of_count(const struct row *row, uint64_t weight, size_t event)
{
	return (uint64_t)((double)weight * (double)row->other_counts[event - 1] / (double)row->weight + 0.5);
}

// Makes the event's counts the weights. Each sample gets its share of its row's count.
static bool choose_event(struct profile *profile, const char *name, struct error *error)
{
	size_t index = 0;
	while (index < profile->events.count && strcmp(profile->events.items[index], name) != 0)
		index++;
	if (index == profile->events.count)
		return profile->events.count
		           ? fail(error, "the log has no event '%s'; try '%s'", name, profile->events.items[index - 1])
		           : fail(error, "the log samples time, not '%s'; record with -e", name);
	if (!index)
		return true;
	array_each (sample, &profile->samples)
		sample->weight = share_of_count(&profile->rows.items[sample->row], sample->weight, index);
	array_each (part, &profile->stack_weights)
		part->weight = share_of_count(&profile->rows.items[part->row], part->weight, index);
	profile->sampled[STATE_RUNNING] = profile->totals[TOTAL_EVENTS_COUNTED] = 0;
	array_each (row, &profile->rows) {
		uint64_t count = row->other_counts[index - 1];
		row->other_counts[index - 1] = row->weight;
		row->weight = count;
		profile->sampled[STATE_RUNNING] += row->weight;
	}
	const char *first = profile->events.items[0];
	profile->events.items[0] = profile->events.items[index];
	profile->events.items[index] = first;
	profile->period = 1;
	array_push(&profile->notes,
	           profile_format(profile, "%s is only what was counted up to each thread's last sample of %s",
	                          name, first));
	return true;
}

static uint32_t function_of_module(struct profile *profile, struct map *known, uint32_t index)
{
	struct function function = profile->functions.items[index];
	const char *module = *function.module                    ? function.module
	                     : function.kind == FUNCTION_MANAGED ? "[jit]"
	                                                         : NULL;
	if (!module)
		return index;
	struct text_key key = map_key_of_text(module, 0);
	return array_intern_index(&profile->functions, known, key.key, key.subkey,
	                          {text_file_name(module), module, function.kind});
}

// A run of frames in one module becomes one frame.
static void group_by_module(struct profile *profile)
{
	struct map functions = {0}, index = {0};
	__typeof__(profile->nodes) old = profile->nodes;
	uint32_t *renumbered = must_calloc(old.count, sizeof *renumbered);
	profile->nodes = (__typeof__(old)){0};
	array_push(&profile->nodes, {0});
	for (size_t i = 1; i < old.count; i++) {
		uint32_t caller = renumbered[old.items[i].caller],
		         function = function_of_module(profile, &functions, old.items[i].function);
		renumbered[i] = profile->nodes.items[caller].function == function
		                    ? caller
		                    : nodes_add(profile, &index, caller, function, false);
	}
	array_each (row, &profile->rows) {
		row->node = renumbered[row->node];
		row->line = (struct source_line){0};
	}
	array_each (history, &profile->heap.histories)
		history->node = renumbered[history->node];
	array_each (link, &profile->links)
		link->node = renumbered[link->node];
	array_each (thread, &profile->deadlocked)
		thread->node = renumbered[thread->node];
	free(renumbered);
	array_free(&old);
	map_free(&functions);
	map_free(&index);
}

static void group_by_region(struct profile *profile)
{
	struct map index = {0};
	ARRAY(uint32_t) path = {0};
	uint32_t *roots = must_calloc(profile->regions.count, sizeof *roots);
	for (size_t i = 1; i < profile->regions.count; i++) {
		roots[i] = (uint32_t)profile->nodes.count;
		array_push(&profile->nodes,
		           {roots[profile->regions.items[i].outer], (uint32_t)profile->functions.count});
		array_push(&profile->functions, {profile_format(profile, "[region %s]", profile->regions.items[i].name),
		                                 "", FUNCTION_MARKER});
	}
	array_each (row, &profile->rows) {
		for (uint32_t node = row->node; node && row->region; node = profile->nodes.items[node].caller)
			array_push(&path, node);
		for (row->node = row->region ? roots[row->region] : row->node; path.count;) {
			struct node old = profile->nodes.items[path.items[--path.count]];
			row->node = nodes_add(profile, &index, row->node, old.function, old.is_inlined);
		}
	}
	free(roots);
	array_free(&path);
	map_free(&index);
}

static void keep_rows(struct profile *profile, const bool *threads, const bool *nodes, unsigned states)
{
	uint32_t *renumbered = must_calloc(profile->rows.count + 1, sizeof *renumbered), kept = 0;
	for (size_t i = 0; i < profile->rows.count; i++) {
		const struct row *row = &profile->rows.items[i];
		bool is_kept = threads[row->thread] && nodes[row->node] && (states >> row->state & 1) && row->weight &&
		               !profile->regions.items[row->region].is_left_out;
		renumbered[i] = is_kept ? kept : NO_ROW;
		if (is_kept)
			profile->rows.items[kept++] = *row;
	}
	profile->rows.count = kept;
	array_each (history, &profile->heap.histories)
		history->count = threads[history->thread] && nodes[history->node] ? history->count : 0;
	profile_renumber_samples(profile, renumbered);
	free(renumbered);
}

struct kept_native selection_kept_native(const struct selection *selection)
{
	return (struct kept_native){selection->shaping.root_function,
	                            selection->match ? selection->match : selection->shaping.root,
	                            !selection->match && shaping_root_is_name(&selection->shaping)};
}

bool profile_select(struct profile *profile, const struct selection *selection, struct error *error)
{
	static const char *const remedies[WEIGHT_COUNT] = {
	    [WEIGHT_BYTES] = "record with --heap, or with mono --profile=sonde:alloc",
	    [WEIGHT_OBJECTS] = "record with --heap, or with mono --profile=sonde:alloc",
	    [WEIGHT_LOCK_WAITS] = "they are logged by mono --profile=sonde:monitor",
	    [WEIGHT_THROWS] = "they are logged by mono --profile=sonde:exception",
	    [WEIGHT_LIVE] = "record with --heap",
	    [WEIGHT_PEAK] = "record with --heap"};
	if (profile->weight && !profile->is_imported && !profile->sampled[STATE_RUNNING] &&
	    !profile_weighs_heap(profile))
		return fail(error, "the log has no '%s' events to show; %s", weight_names[profile->weight],
		            remedies[profile->weight]);
	if (profile->mode != MODE_WALL && !(selection->states & 1 << STATE_RUNNING))
		return fail(error,
		            "the log has only time on the CPU; record with --wall, or sample-real, to see the rest");
	bool *threads = choose_threads(profile, selection, error);
	bool *nodes = threads ? choose_nodes(profile, selection, error) : NULL;
	bool works = nodes && (!selection->region || choose_regions(profile, selection->region, error)) &&
	             (!selection->event || profile->is_imported || choose_event(profile, selection->event, error));
	if (works)
		keep_rows(profile, threads, nodes, selection->states);
	if (works && !selection->shapes_later)
		profile_shape(profile, &selection->shaping);
	if (works && selection->folds_native)
		profile_fold_native(profile, selection_kept_native(selection));
	if (works && selection->by_module)
		group_by_module(profile);
	if (works && selection->by_region)
		group_by_region(profile);
	free(threads);
	free(nodes);
	return works;
}
