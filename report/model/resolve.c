// From a log's own tables to a profile's, which have each function, node and wait once.
#include <inttypes.h>

#include "base/text.h"
#include "report/model/builder.h"
#include "report/model/continuations.h"

// Past this, inlined functions are left out.
enum { MOST_NODES = 1 << 25 };

struct resolver {
	struct builder *builder;
	struct profile *profile;
	struct map functions, nodes, waits, regions, codes;
	ARRAY(uint32_t) pending;
	ARRAY(uint32_t) depths; // by node
};

static uint32_t intern_function(struct resolver *resolver, const char *name, uint32_t module,
                                enum function_kind kind)
{
	const char *path = resolver->profile->modules.items[module].path;
	return functions_add(resolver->profile, &resolver->functions, name, path ? path : "", kind);
}

static uint32_t resolve_function(struct resolver *resolver, uint32_t index)
{
	struct raw_function *function = &resolver->builder->functions.items[index];
	if (!function->resolved)
		function->resolved = function->name
		                         ? intern_function(resolver, function->name, function->module, function->kind)
		                         : intern_function(resolver, MARKER_DAMAGED, 0, FUNCTION_MARKER);
	struct function *resolved = &resolver->profile->functions.items[function->resolved];
	if (!resolved->start_line) {
		resolved->start_line = function->start_line;
		resolved->file = function->file;
	}
	return function->resolved;
}

// A writer that has forgotten its tables gives the same code again.
static uint32_t resolve_code(struct resolver *resolver, uint32_t index)
{
	struct profile_code *codes = resolver->profile->codes.items;
	if (!index || !codes[index].bytes.count)
		return 0;
	struct text_key key = codes[index].key;
	uint32_t first = (uint32_t)map_get(&resolver->codes, key.key, key.subkey);
	if (!first)
		map_put(&resolver->codes, key.key, key.subkey, first = index);
	profile_code_complete(&codes[first], &codes[index]);
	return first;
}

static uint32_t function_of_frame(struct resolver *resolver, const struct raw_frame *frame)
{
	const char *module = resolver->profile->modules.items[frame->module].path;
	if (!module || resolver->builder->functions.items[frame->function].name)
		return resolve_function(resolver, frame->function);
	// The log ended before this frame had its name.
	const char *name =
	    profile_format(resolver->profile, "%.255s+0x%" PRIx64, text_file_name(module), frame->address);
	return intern_function(resolver, name, frame->module, FUNCTION_NATIVE);
}

static uint32_t resolve_frame(struct resolver *resolver, struct raw_frame *raw)
{
	struct builder *builder = resolver->builder;
	struct profile *profile = resolver->profile;
	if (raw->resolved)
		return raw->resolved;
	raw->resolved = (uint32_t)profile->frames.count;
	uint32_t module = raw->module ? raw->module : builder->functions.items[raw->function].module;
	for (uint32_t i = 0; i < max_u64(raw->place_count, 1); i++) {
		struct raw_place place =
		    raw->place_count ? builder->places.items[raw->first_place + i] : (struct raw_place){0};
		array_push(&profile->frames,
		           {i ? resolve_function(resolver, place.function) : function_of_frame(resolver, raw), module,
		            raw->address, place.line, i ? raw->resolved + i - 1 : 0,
		            resolve_code(resolver, raw->code)});
	}
	return raw->resolved;
}

// The decoders see to it that no stack is its own caller, however indirectly.
static const struct raw_stack *resolve_stack(struct resolver *resolver, uint32_t index)
{
	struct builder *builder = resolver->builder;
	struct profile *profile = resolver->profile;
	struct raw_stack *stacks = builder->stacks.items;
	for (uint32_t at = index; at && !stacks[at].resolved; at = stacks[at].caller)
		array_push(&resolver->pending, at);
	while (resolver->pending.count) {
		struct raw_stack *stack = &stacks[resolver->pending.items[--resolver->pending.count]];
		struct raw_frame *raw = &builder->frames.items[stack->frame];
		uint32_t outermost = resolve_frame(resolver, raw),
		         innermost = outermost + (uint32_t)saturating_sub(raw->place_count, 1);
		uint32_t caller = stacks[stack->caller].resolved, node = stacks[stack->caller].node;
		const struct profile_frame *frames = profile->frames.items;
		for (size_t left = frames_of_ended_method(profile, node, frames[outermost].function); left; left--) {
			node = profile->nodes.items[node].caller;
			caller = profile->stacks.items[caller].caller;
		}
		if (raw->may_repeat_caller && profile->nodes.items[node].function == frames[outermost].function)
			caller = profile->stacks.items[caller].caller;
		else
			node = nodes_add(profile, &resolver->nodes, node, frames[outermost].function, false);
		for (uint32_t i = outermost + 1; i <= innermost && profile->nodes.count < MOST_NODES; i++)
			node = nodes_add(profile, &resolver->nodes, node, frames[i].function, true);
		stack->node = node;
		stack->resolved = (uint32_t)profile->stacks.count;
		array_push(&profile->stacks, {caller, innermost});
	}
	return &stacks[index];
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
	uint32_t cut = nodes_add(profile, &resolver->nodes, 0,
	                         intern_function(resolver, MARKER_TRUNCATED, 0, FUNCTION_MARKER), false);
	while (resolver->pending.count) {
		struct node kept = profile->nodes.items[resolver->pending.items[--resolver->pending.count]];
		cut = nodes_add(profile, &resolver->nodes, cut, kept.function, kept.is_inlined);
	}
	return cut;
}

// The decoder sees to it that no region is inside itself.
static void resolve_regions(struct resolver *resolver)
{
	struct raw_region *regions = resolver->builder->regions.items;
	array_push(&resolver->profile->regions, {.path = "", .name = ""});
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
	*count = scaled < (double)LARGEST_WEIGHT ? (uint64_t)scaled : LARGEST_WEIGHT;
}

static void scale_weights(struct profile *profile, unsigned states, double scale)
{
	array_each (sample, &profile->samples)
		if (states >> profile->rows.items[sample->row].state & 1)
			scale_count(&sample->weight, scale);
	array_each (part, &profile->stack_weights)
		if (states >> profile->rows.items[part->row].state & 1)
			scale_count(&part->weight, scale);
	array_each (row, &profile->rows)
		if (states >> row->state & 1)
			scale_count(&row->weight, scale);
}

// Ticks can land on brief processes more often than their CPU time warrants, and no agent outlives those to
// make up for it. Only a finished log has all the time that was used.
static void keep_to_cpu_time_used(struct profile *profile)
{
	uint64_t used = profile->totals[TOTAL_CPU_USED], sampled = profile->sampled[STATE_RUNNING];
	if (profile->mode == MODE_EVENT || !profile->is_finished || !profile->totals[TOTAL_CPU_ON_TICK] || !used ||
	    sampled <= used)
		return;
	profile->sampled[STATE_RUNNING] = used;
	scale_weights(profile, 1 << STATE_RUNNING, (double)used / (double)sampled);
}

static void scale_for_multiplexing(struct profile *profile)
{
	double scale = profile_scale(profile);
	if (profile->mode == MODE_EVENT && !profile->events.count)
		array_push(&profile->events, "events");
	if (scale <= 1)
		return;
	scale_count(&profile->sampled[STATE_RUNNING], scale);
	scale_weights(profile, ALL_STATES, scale);
	array_each (row, &profile->rows)
		for (size_t i = 0; i < COUNT_OF(row->other_counts); i++)
			scale_count(&row->other_counts[i], scale);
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
		const struct raw_stack *stack = resolve_stack(&resolver, row->node);
		array_push(&profile->stack_weights, {(uint32_t)(row - raw.items), stack->resolved, row->weight});
		row->line = profile->frames.items[profile->stacks.items[stack->resolved].frame].line;
		row->node = keep_to_frame_limit(&resolver, stack->node);
		row->wait = row->wait ? waits_add(profile, &resolver.waits, &builder->waits.items[row->wait]) : 0;
		if (row->node && builder->reading.separates_stacks) {
			new_rows[row - raw.items] = (uint32_t)profile->rows.count;
			array_push(&profile->rows, *row);
		} else {
			new_rows[row - raw.items] = row->node ? rows_add(profile, &index, row) : NO_ROW;
		}
	}
	array_each (history, &profile->heap.histories) {
		const struct raw_stack *stack = resolve_stack(&resolver, history->node);
		history->line = profile->frames.items[profile->stacks.items[stack->resolved].frame].line;
		history->node = stack->node;
	}
	profile_renumber_samples(profile, new_rows);
	free(new_rows);
	map_free(&index);
	array_free(&raw);
	map_free(&resolver.functions);
	map_free(&resolver.nodes);
	map_free(&resolver.waits);
	map_free(&resolver.codes);
	array_free(&resolver.pending);
	array_free(&resolver.depths);
}

// A thread slept throughout if it spent nearly all its life in one wait, which a signal or two may have broken
// up. One that keeps coming back to the same wait is at work, however little CPU that takes. Nor does one
// in a deadlock sleep.
static void find_sleepers(struct profile *profile, const struct reading *reading)
{
	enum { MOST_PIECES = 4 };
	uint64_t span = saturating_sub(reading->to ? min_u64(reading->to, profile->duration) : profile->duration,
	                               reading->from);
	span = saturating_sub(span, profile->totals[TOTAL_TIME_PAUSED]) / profile_run_count(profile);
	array_each (row, &profile->rows)
		profile->threads.items[row->thread].time[row->state] += row->weight;
	array_each (row, &profile->rows) {
		struct profile_thread *thread = &profile->threads.items[row->thread];
		uint64_t life =
		    thread->time[STATE_RUNNING] + thread->time[STATE_RUNNABLE] + thread->time[STATE_BLOCKED];
		bool is_broken_up = row->weight >= life / 10 * 9 &&
		                    (row->records <= MOST_PIECES || row->weight / row->records >= 2 * SECOND);
		if (row->state == STATE_BLOCKED && !profile->waits.items[row->wait].cycle &&
		    (row->longest >= life / 3 * 2 || is_broken_up) && thread->time[STATE_RUNNING] <= life / 50 &&
		    life >= span / 2)
			thread->slept_throughout = true;
	}
}

void resolve_profile(struct builder *builder, struct profile *profile)
{
	array_push(&profile->functions, {"", "", FUNCTION_MARKER});
	profile->separates_inlined = builder->reading.separates_inlined;
	array_push(&profile->nodes, {0});
	array_push(&profile->frames, {0});
	array_push(&profile->stacks, {0});
	array_push(&profile->waits, {.name = ""});
	array_each (function, &builder->functions)
		function->resolved = 0;
	array_each (frame, &builder->frames)
		frame->resolved = 0;
	array_each (stack, &builder->stacks)
		stack->resolved = 0;
	resolve_rows(builder, profile);
	profile_sort_samples(profile);
	scale_for_multiplexing(profile);
	keep_to_cpu_time_used(profile);
	find_sleepers(profile, &builder->reading);
}
