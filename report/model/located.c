#include "report/model/located.h"

struct position {
	uint32_t stack, frame;
};

static struct position step_out(const struct profile *profile, struct position at)
{
	uint32_t outer = profile->frames.items[at.frame].inlined_into,
	         caller = profile->stacks.items[at.stack].caller;
	return outer ? (struct position){at.stack, outer}
	             : (struct position){caller, profile->stacks.items[caller].frame};
}

// Every view only leaves frames out, or adds markers. Modules in place of functions match nothing.
void locate_calls(const struct profile *profile, uint32_t node, uint32_t stack, size_t most, located_t *calls)
{
	enum { MOST_MISSES = 8 };
	struct position next = {stack, profile->stacks.items[stack].frame};
	size_t misses = 0;
	for (calls->count = 0; node && calls->count < most; node = profile->nodes.items[node].caller) {
		uint32_t function = profile->nodes.items[node].function;
		struct position at = misses < MOST_MISSES ? next : (struct position){0};
		while (at.frame && profile->frames.items[at.frame].function != function)
			at = step_out(profile, at);
		array_push(calls, {function, at.frame});
		next = at.frame ? step_out(profile, at) : next;
		misses += !at.frame;
	}
}

struct row row_split_off(struct row *row, uint64_t weight)
{
	struct row part = *row;
	part.weight = weight;
	for (size_t i = 0; i < COUNT_OF(row->other_counts); i++) {
		if (weight < row->weight)
			part.other_counts[i] =
			    (uint64_t)((double)row->other_counts[i] * (double)weight / (double)row->weight);
		row->other_counts[i] = saturating_sub(row->other_counts[i], part.other_counts[i]);
	}
	row->weight -= weight;
	return part;
}

// A row has only its innermost line. One function may be called from several lines, so its row is split.
static void give_calling_lines(struct profile *profile, const bool *has_lost_leaf)
{
	located_t calls = {0};
	uint32_t *stacks_left = must_calloc(profile->rows.count + 1, sizeof *stacks_left);
	array_each (part, &profile->stack_weights)
		stacks_left[part->row]++;
	array_each (part, &profile->stack_weights) {
		struct row *row = &profile->rows.items[part->row];
		bool is_last = !--stacks_left[part->row];
		if (!has_lost_leaf[part->row] || row->link || !row->node)
			continue;
		locate_calls(profile, row->node, part->stack, 1, &calls);
		struct source_line line = profile->frames.items[calls.items->frame].line;
		// Scaling rounds a row and its stacks each for itself, so the last stack gets what is left.
		if (is_last) {
			row->line = line;
		} else if (part->weight && part->weight < row->weight) {
			struct row own = row_split_off(row, part->weight);
			own.line = line;
			part->row = (uint32_t)profile->rows.count;
			array_push(&profile->rows, own);
		}
	}
	array_free(&calls);
	free(stacks_left);
}

// Says whether the innermost function has changed.
static bool replace_node(const struct profile *profile, const uint32_t *shown, uint32_t *node,
                         struct source_line *line)
{
	bool has_changed = profile->nodes.items[shown[*node]].function != profile->nodes.items[*node].function;
	*node = shown[*node];
	if (has_changed)
		*line = (struct source_line){0};
	return has_changed;
}

void profile_replace_nodes(struct profile *profile, const uint32_t *shown)
{
	bool *has_lost_leaf = must_calloc(profile->rows.count + 1, sizeof *has_lost_leaf);
	array_each (row, &profile->rows)
		has_lost_leaf[row - profile->rows.items] = replace_node(profile, shown, &row->node, &row->line);
	array_each (history, &profile->heap.histories)
		replace_node(profile, shown, &history->node, &history->line);
	array_each (link, &profile->links)
		link->node = shown[link->node];
	array_each (thread, &profile->deadlocked)
		thread->node = shown[thread->node];
	// A sample does not say which stack of its row it had.
	if (!profile->samples.count && profile_has_stacks(profile))
		give_calling_lines(profile, has_lost_leaf);
	free(has_lost_leaf);
}
