// From a log's own frames and stacks to a profile's functions and nodes, of which each is there once.
#include <inttypes.h>

#include "base/text.h"
#include "report/model/builder.h"

// Past this, inlined functions are left out.
enum { MOST_NODES = 1 << 25 };

struct resolver {
	struct builder *builder;
	struct profile *profile;
	struct map functions, nodes, regions;
	ARRAY(uint32_t) pending, depths; // the second by node
};

static uint32_t intern_function(struct resolver *resolver, const char *name, uint32_t module,
                                enum function_kind kind)
{
	struct profile *profile = resolver->profile;
	const char *path = profile->modules.items[module] ? profile->modules.items[module] : "";
	struct text_key key = map_key_of_text(name, map_key_of_text(path, kind).key);
	return array_intern_index(&profile->functions, &resolver->functions, key.key, key.subkey,
	                          {must_strdup(name), path, kind});
}

static uint32_t resolve_function(struct resolver *resolver, uint32_t index)
{
	struct raw_function *function = &resolver->builder->functions.items[index];
	if (!function->resolved)
		function->resolved = function->name
		                         ? intern_function(resolver, function->name, function->module, function->kind)
		                         : intern_function(resolver, MARKER_DAMAGED, 0, FUNCTION_MARKER);
	return function->resolved;
}

static uint32_t resolve_frame(struct resolver *resolver, struct raw_frame *frame)
{
	const char *module = resolver->profile->modules.items[frame->module];
	if (frame->resolved)
		return frame->resolved;
	if (!module || resolver->builder->functions.items[frame->function].name)
		return frame->resolved = resolve_function(resolver, frame->function);
	// The log ended before this frame had its name.
	char *name = must_format("%.255s+0x%" PRIx64, text_file_name(module), frame->address);
	frame->resolved = intern_function(resolver, name, frame->module, FUNCTION_NATIVE);
	free(name);
	return frame->resolved;
}

static uint32_t intern_node(struct resolver *resolver, uint32_t caller, uint32_t function, bool is_inlined)
{
	struct profile *profile = resolver->profile;
	struct node *node =
	    array_intern(&profile->nodes, &resolver->nodes, caller, function, {caller, function, false});
	node->is_inlined |= is_inlined;
	return (uint32_t)(node - profile->nodes.items);
}

// Readers see to it that no stack is its own caller, however indirectly.
static uint32_t resolve_stack(struct resolver *resolver, uint32_t index)
{
	struct builder *builder = resolver->builder;
	struct profile *profile = resolver->profile;
	struct raw_stack *stacks = builder->stacks.items;
	for (uint32_t at = index; at && !stacks[at].resolved; at = stacks[at].caller)
		array_push(&resolver->pending, at);
	while (resolver->pending.count) {
		struct raw_stack *stack = &stacks[resolver->pending.items[--resolver->pending.count]];
		struct raw_frame *frame = &builder->frames.items[stack->frame];
		uint32_t caller = stacks[stack->caller].resolved, function = resolve_frame(resolver, frame);
		bool is_repeat = frame->may_repeat_caller && profile->nodes.items[caller].function == function;
		stack->resolved = is_repeat ? caller : intern_node(resolver, caller, function, false);
		for (uint32_t i = 1; i < frame->place_count && profile->nodes.count < MOST_NODES; i++)
			stack->resolved = intern_node(
			    resolver, stack->resolved,
			    resolve_function(resolver, builder->places.items[frame->first_place + i].function), true);
	}
	return stacks[index].resolved;
}

// The writer counted only the frames that the CPU has. With the inlined ones there may be too many.
static uint32_t keep_to_frame_limit(struct resolver *resolver, uint32_t leaf)
{
	struct profile *profile = resolver->profile;
	array_reserve(&resolver->depths, profile->nodes.count);
	for (size_t node = resolver->depths.count; node < profile->nodes.count; node++) {
		const struct node *each = &profile->nodes.items[node];
		bool is_marker = !each->caller && profile->functions.items[each->function].kind == FUNCTION_MARKER;
		array_push(&resolver->depths, is_marker ? 0 : resolver->depths.items[each->caller] + 1);
	}
	if (!profile->max_frames || resolver->depths.items[leaf] <= profile->max_frames ||
	    profile->nodes.count >= MOST_NODES)
		return leaf;
	for (uint32_t node = leaf; resolver->pending.count < profile->max_frames;
	     node = profile->nodes.items[node].caller)
		array_push(&resolver->pending, node);
	uint32_t cut =
	    intern_node(resolver, 0, intern_function(resolver, MARKER_TRUNCATED, 0, FUNCTION_MARKER), false);
	while (resolver->pending.count) {
		struct node kept = profile->nodes.items[resolver->pending.items[--resolver->pending.count]];
		cut = intern_node(resolver, cut, kept.function, kept.is_inlined);
	}
	return cut;
}

// Readers see to it that none is inside itself.
static void resolve_regions(struct resolver *resolver)
{
	struct raw_region *regions = resolver->builder->regions.items;
	array_push(&resolver->profile->regions, {.path = must_strdup(""), .name = ""});
	array_each (region, &resolver->builder->regions)
		region->resolved = 0;
	for (uint32_t index = 1; index < resolver->builder->regions.count; index++) {
		for (uint32_t at = index; at && !regions[at].resolved; at = regions[at].outer)
			array_push(&resolver->pending, at);
		while (resolver->pending.count) {
			struct raw_region *raw = &regions[resolver->pending.items[--resolver->pending.count]];
			raw->resolved = regions_add(resolver->profile, &resolver->regions, regions[raw->outer].resolved,
			                            &(struct profile_region){.name = raw->name ? raw->name : MARKER_DAMAGED,
			                                                     .count = raw->count,
			                                                     .elapsed = raw->elapsed});
		}
	}
	map_free(&resolver->regions);
}

static void scale_count(uint64_t *count, double scale)
{
	double scaled = (double)*count * scale + 0.5;
	*count = scaled < (double)HEAVIEST ? (uint64_t)scaled : HEAVIEST;
}

// Ticks can land on brief processes more often than their CPU time warrants, and no agent outlives those to
// make up for it. Only a finished log has all the time that was used.
static void keep_to_cpu_time_used(struct profile *profile)
{
	uint64_t used = profile->totals[TOTAL_CPU_USED], sampled = profile->sampled[STATE_RUNNING];
	if (profile->mode == MODE_EVENT || !profile->is_finished || !profile->totals[TOTAL_CPU_ON_TICK] || !used ||
	    sampled <= used)
		return;
	double scale = (double)used / (double)sampled;
	profile->sampled[STATE_RUNNING] = used;
	array_each (sample, &profile->samples)
		if (profile->rows.items[sample->row].state == STATE_RUNNING)
			scale_count(&sample->weight, scale);
	array_each (row, &profile->rows)
		if (row->state == STATE_RUNNING)
			scale_count(&row->weight, scale);
}

static void settle_events(struct profile *profile)
{
	double scale = profile_scale(profile);
	if (profile->mode == MODE_EVENT && !profile->events.count)
		array_push(&profile->events, must_strdup("events"));
	if (scale <= 1)
		return;
	scale_count(&profile->sampled[STATE_RUNNING], scale);
	array_each (sample, &profile->samples)
		scale_count(&sample->weight, scale);
	array_each (row, &profile->rows) {
		scale_count(&row->weight, scale);
		for (size_t i = 0; i < COUNT_OF(row->other_counts); i++)
			scale_count(&row->other_counts[i], scale);
	}
}

static void resolve_rows(struct builder *builder, struct profile *profile)
{
	struct resolver resolver = {builder, profile};
	struct map index = {0};
	uint32_t *new_rows = must_calloc(profile->rows.count + 1, sizeof *new_rows);
	__typeof__(profile->rows) raw = profile->rows;
	profile->rows = (__typeof__(raw)){0};
	resolve_regions(&resolver);
	array_each (row, &raw) {
		row->region = builder->regions.items[row->region].resolved;
		const struct raw_frame *leaf = &builder->frames.items[builder->stacks.items[row->node].frame];
		if (leaf->place_count)
			row->line = builder->places.items[leaf->first_place + leaf->place_count - 1].line;
		row->node = keep_to_frame_limit(&resolver, resolve_stack(&resolver, row->node));
		row->wait = row->wait ? resolve_function(&resolver, row->wait) : 0;
		new_rows[row - raw.items] = row->node ? rows_add(profile, &index, row) : NO_ROW;
	}
	profile_renumber_samples(profile, new_rows);
	free(new_rows);
	map_free(&index);
	array_free(&raw);
	map_free(&resolver.functions);
	map_free(&resolver.nodes);
	array_free(&resolver.pending);
	array_free(&resolver.depths);
}

// A thread slept throughout if it spent nearly all its life in one wait, which a signal or two may have broken
// up. One that keeps coming back to the same wait is at work, however little CPU that takes.
static void find_sleepers(struct profile *profile, const struct reading *reading)
{
	enum { MOST_PIECES = 4 };
	uint64_t span =
	    excess(reading->to ? min_u64(reading->to, profile->duration) : profile->duration, reading->from);
	span = excess(span, profile->totals[TOTAL_TIME_PAUSED]) / profile_run_count(profile);
	array_each (row, &profile->rows)
		profile->threads.items[row->thread].time[row->state] += row->weight;
	array_each (row, &profile->rows) {
		struct profile_thread *thread = &profile->threads.items[row->thread];
		uint64_t life =
		    thread->time[STATE_RUNNING] + thread->time[STATE_RUNNABLE] + thread->time[STATE_BLOCKED];
		bool is_broken_up = row->weight >= life / 10 * 9 &&
		                    (row->records <= MOST_PIECES || row->weight / row->records >= 2 * SECOND);
		if (row->state == STATE_BLOCKED && (row->longest >= life / 3 * 2 || is_broken_up) &&
		    thread->time[STATE_RUNNING] <= life / 50 && life >= span / 2)
			thread->slept_throughout = true;
	}
}

void resolve_profile(struct builder *builder, struct profile *profile)
{
	array_push(&profile->functions, {must_strdup(""), "", FUNCTION_MARKER});
	array_push(&profile->nodes, {0});
	array_each (function, &builder->functions)
		function->resolved = 0;
	array_each (frame, &builder->frames)
		frame->resolved = 0;
	array_each (stack, &builder->stacks)
		stack->resolved = 0;
	resolve_rows(builder, profile);
	profile_sort_samples(profile);
	settle_events(profile);
	keep_to_cpu_time_used(profile);
	find_sleepers(profile, &builder->reading);
	array_each (thread, &profile->threads)
		thread->name = thread->name ? thread->name : must_strdup("");
	array_each (process, &profile->processes) {
		process->name = process->name ? process->name : must_strdup("");
		process->not_sampled = process->not_sampled ? process->not_sampled : must_strdup("");
	}
}
