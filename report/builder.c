#include "report/builder.h"

#include <inttypes.h>
#include <string.h>

#include "base/text.h"

#define MOST_MEMORY (UINT64_C(4) << 30)
// No sum of weights may wrap, whatever a log claims.
#define HEAVIEST (UINT64_MAX >> 10)
enum { LONGEST_TEXT = 16 * 1024, MOST_NOTES = 200, BYTES_PER_ENTRY = 160 };
// Past this, inlined functions are left out.
enum { MOST_NODES = 1 << 25 };
enum table { MODULES, FUNCTIONS, FRAMES, STACKS, PROCESSES, THREADS };

#define index_in(builder, array, table, id, variant) \
	({ \
		uint64_t subkey = (uint64_t)(variant) << 8 | (table), \
		         index = map_get(&(builder)->indexes, id, subkey); \
		if (!index) { \
			index = (array)->count; \
			array_push(array, {0}); \
			map_put(&(builder)->indexes, id, subkey, index); \
		} \
		(uint32_t) index; \
	})

void builder_init(struct builder *builder)
{
	struct profile *profile = must_new(struct profile);
	*builder = (struct builder){.profile = profile};
	profile->period = MILLISECOND;
	array_push(&profile->modules, NULL);
	array_push(&profile->functions, {must_strdup(""), "", FUNCTION_MARKER});
	array_push(&profile->nodes, {0});
	array_push(&profile->processes, {0});
	array_push(&profile->threads, {0});
	array_push(&builder->functions, {0});
	array_push(&builder->frames, {0});
	array_push(&builder->stacks, {0});
}

bool builder_is_too_large(const struct builder *builder)
{
	return (builder->indexes.count + builder->rows.count) * BYTES_PER_ENTRY +
	           builder->places.count * sizeof(struct raw_place) + builder->text_size >
	       MOST_MEMORY;
}

uint32_t builder_module(struct builder *builder, uint64_t id)
{
	return id ? index_in(builder, &builder->profile->modules, MODULES, id, 0) : 0;
}

uint32_t builder_function(struct builder *builder, uint64_t id, uint32_t variant)
{
	return index_in(builder, &builder->functions, FUNCTIONS, id, variant);
}

uint32_t builder_frame(struct builder *builder, uint64_t id, uint32_t variant)
{
	return index_in(builder, &builder->frames, FRAMES, id, variant);
}

uint32_t builder_stack(struct builder *builder, uint64_t id)
{
	return id ? index_in(builder, &builder->stacks, STACKS, id, 0) : 0;
}

uint32_t builder_process(struct builder *builder, uint64_t id)
{
	return index_in(builder, &builder->profile->processes, PROCESSES, id, 0);
}

uint32_t builder_thread(struct builder *builder, uint64_t id)
{
	return index_in(builder, &builder->profile->threads, THREADS, id, 0);
}

void builder_set_text(struct builder *builder, char **slot, const char *text)
{
	builder->text_size -= *slot ? strlen(*slot) : 0;
	free(*slot);
	*slot = must_strndup(text, LONGEST_TEXT);
	text_make_printable(*slot);
	builder->text_size += strlen(*slot);
}

void builder_set_pace(struct builder *builder, uint64_t mode, uint64_t period)
{
	struct profile *profile = builder->profile;
	profile->mode = mode <= MODE_EVENT ? (enum profile_mode)mode : MODE_CPU;
	profile->period = min_u64(max_u64(period, 1), mode == MODE_EVENT ? 1000 * SECOND : SECOND);
}

void builder_add_note(struct builder *builder, const char *text)
{
	char *note = NULL;
	bool is_new = builder->profile->notes.count < MOST_NOTES;
	builder_set_text(builder, &note, text);
	array_each (known, &builder->profile->notes)
		is_new = is_new && strcmp(*known, note) != 0;
	if (is_new)
		array_push(&builder->profile->notes, note);
	else
		free(note);
}

void builder_add_event(struct builder *builder, const char *name)
{
	struct profile *profile = builder->profile;
	if (profile->events.count == LOG_MOST_EVENTS)
		return;
	array_push(&profile->events, NULL);
	builder_set_text(builder, &profile->events.items[profile->events.count - 1], name);
}

static void add_weight(uint64_t *sum, uint64_t weight)
{
	*sum = min_u64(*sum + min_u64(weight, HEAVIEST), HEAVIEST);
}

static void add_row(struct map *index, struct profile *profile, const struct row *row)
{
	// A line tells its file, given the function.
	uint64_t key = (uint64_t)row->thread << 32 | row->node,
	         subkey = (uint64_t)row->wait << 32 | (uint64_t)(row->line.number & 0x3fffffff) << 2 | row->state;
	struct row *sum = array_intern(&profile->rows, index, key, subkey,
	                               {row->thread, row->node, row->wait, row->state, .line = row->line});
	add_weight(&sum->weight, row->weight);
	for (size_t i = 0; i < COUNT_OF(row->other_counts); i++)
		add_weight(&sum->other_counts[i], row->other_counts[i]);
	sum->records += row->records;
	sum->longest = max_u64(sum->longest, row->longest);
}

void builder_add(struct builder *builder, const struct row *sample)
{
	add_row(&builder->rows, builder->profile, sample);
}

struct resolver {
	struct builder *builder;
	struct map functions, nodes;
	ARRAY(uint32_t) pending, depths; // the second by node
};

static uint32_t intern_function(struct resolver *resolver, const char *name, uint32_t module,
                                enum function_kind kind)
{
	struct profile *profile = resolver->builder->profile;
	const char *path = profile->modules.items[module] ? profile->modules.items[module] : "";
	struct text_key key = map_key_of_text(name, map_key_of_text(path, kind).key);
	uint64_t index = map_get(&resolver->functions, key.key, key.subkey);
	if (!index) {
		map_put(&resolver->functions, key.key, key.subkey, index = profile->functions.count);
		array_push(&profile->functions, {must_strdup(name), path, kind});
	}
	return (uint32_t)index;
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
	const char *module = resolver->builder->profile->modules.items[frame->module];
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
	struct profile *profile = resolver->builder->profile;
	struct node *node =
	    array_intern(&profile->nodes, &resolver->nodes, caller, function, {caller, function, false});
	node->is_inlined |= is_inlined;
	return (uint32_t)(node - profile->nodes.items);
}

// Readers see to it that no stack is its own caller, however indirectly.
static uint32_t resolve_stack(struct resolver *resolver, uint32_t index)
{
	struct builder *builder = resolver->builder;
	struct profile *profile = builder->profile;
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
	struct profile *profile = resolver->builder->profile;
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

static void scale_count(uint64_t *count, double scale)
{
	double scaled = (double)*count * scale + 0.5;
	*count = scaled < (double)HEAVIEST ? (uint64_t)scaled : HEAVIEST;
}

static void settle_events(struct profile *profile)
{
	double scale = profile_scale(profile);
	if (profile->mode == MODE_EVENT && !profile->events.count)
		array_push(&profile->events, must_strdup("events"));
	array_each (row, &profile->rows) {
		if (scale <= 1)
			return;
		scale_count(&row->weight, scale);
		for (size_t i = 0; i < COUNT_OF(row->other_counts); i++)
			scale_count(&row->other_counts[i], scale);
	}
}

static void resolve_rows(struct builder *builder)
{
	struct profile *profile = builder->profile;
	struct resolver resolver = {.builder = builder};
	__typeof__(profile->rows) raw = profile->rows;
	profile->rows = (__typeof__(raw)){0};
	map_free(&builder->rows);
	array_each (row, &raw) {
		const struct raw_frame *leaf = &builder->frames.items[builder->stacks.items[row->node].frame];
		if (leaf->place_count)
			row->line = builder->places.items[leaf->first_place + leaf->place_count - 1].line;
		row->node = keep_to_frame_limit(&resolver, resolve_stack(&resolver, row->node));
		row->wait = row->wait ? resolve_function(&resolver, row->wait) : 0;
		if (row->node && row->weight)
			add_row(&builder->rows, profile, row);
	}
	array_free(&raw);
	map_free(&resolver.functions);
	map_free(&resolver.nodes);
	array_free(&resolver.pending);
	array_free(&resolver.depths);
}

// A thread slept throughout if it spent nearly all its life in one wait, which a signal or two may have broken
// up. One that keeps coming back to the same wait is at work, however little CPU that takes.
static void find_sleepers(struct profile *profile)
{
	enum { MOST_PIECES = 4 };
	array_each (row, &profile->rows)
		profile->threads.items[row->thread].time[row->state] += row->weight;
	array_each (row, &profile->rows) {
		struct profile_thread *thread = &profile->threads.items[row->thread];
		uint64_t life =
		    thread->time[STATE_RUNNING] + thread->time[STATE_RUNNABLE] + thread->time[STATE_BLOCKED];
		bool is_broken_up = row->weight >= life / 10 * 9 &&
		                    (row->records <= MOST_PIECES || row->weight / row->records >= 2 * SECOND);
		if (row->state == STATE_BLOCKED && (row->longest >= life / 3 * 2 || is_broken_up) &&
		    thread->time[STATE_RUNNING] <= life / 50 && life >= profile->duration / 2)
			thread->slept_throughout = true;
	}
}

struct profile *builder_finish(struct builder *builder)
{
	struct profile *profile = builder->profile;
	resolve_rows(builder);
	settle_events(profile);
	find_sleepers(profile);
	array_each (thread, &profile->threads)
		thread->name = thread->name ? thread->name : must_strdup("");
	array_each (process, &profile->processes) {
		process->name = process->name ? process->name : must_strdup("");
		process->not_sampled = process->not_sampled ? process->not_sampled : must_strdup("");
	}
	array_each (function, &builder->functions)
		free(function->name);
	array_free(&builder->functions);
	array_free(&builder->frames);
	array_free(&builder->places);
	array_free(&builder->stacks);
	map_free(&builder->indexes);
	map_free(&builder->rows);
	return profile;
}
