#include "report/model/managed.h"

#include "base/text.h"
#include "report/model/patterns.h"

enum role {
	ROLE_FOLDED,
	ROLE_KEPT,
	ROLE_MANAGED,
	ROLE_OTHER_STACK, // in a blamed wait, another thread's stack begins behind it
};

// These stand for a managed function that has no name, whose time is not its caller's.
#define NAMELESS_FRAMES "Interpreter,Builtins_InterpreterEntryTrampoline,Builtin:InterpreterEntryTrampoline"

static enum role role_of(const struct function *function, const char *kept_pattern)
{
	if (function->kind == FUNCTION_MARKER)
		return strcmp(function->name, MARKER_WAITING_FOR) == 0 ? ROLE_OTHER_STACK : ROLE_KEPT;
	if (text_is_in_list(function->name, NAMELESS_FRAMES, ','))
		return ROLE_KEPT;
	return function->kind == FUNCTION_MANAGED                           ? ROLE_MANAGED
	       : kept_pattern && name_matches(function->name, kept_pattern) ? ROLE_KEPT
	                                                                    : ROLE_FOLDED;
}

// By function. The caller frees it.
static uint8_t *roles_of(const struct profile *profile, struct kept_native kept)
{
	uint8_t *roles = must_calloc(profile->functions.count, 1);
	for (size_t i = 1; i < profile->functions.count; i++) {
		enum role role = role_of(&profile->functions.items[i], kept.pattern);
		roles[i] = (uint8_t)(role == ROLE_FOLDED && i == kept.function ? ROLE_KEPT : role);
	}
	return roles;
}

bool profile_is_mostly_managed(const struct profile *profile)
{
	enum { MIXED = 1 << ROLE_MANAGED | 1 << ROLE_FOLDED };
	uint8_t *roles = roles_of(profile, (struct kept_native){0}),
	        *in_stack = must_calloc(profile->nodes.count, 1); // a bit for each role
	for (size_t i = 1; i < profile->nodes.count; i++)
		in_stack[i] =
		    (uint8_t)(in_stack[profile->nodes.items[i].caller] | 1 << roles[profile->nodes.items[i].function]);
	// A runtime's idle threads can outweigh the program in wall-clock time, so time on the CPU counts too.
	uint64_t running[2] = {0}, awake[2] = {0}; // by whether the stack has managed frames
	struct filter filter = {.leaves_out_sleepers = profile_has_worker(profile)};
	bool has_mixed_stack = false;
	array_each (row, &profile->rows) {
		bool is_managed = in_stack[row->node] >> ROLE_MANAGED & 1;
		has_mixed_stack |= (in_stack[row->node] & MIXED) == MIXED;
		add_weight(&running[is_managed], row->state == STATE_RUNNING ? row->weight : 0);
		add_weight(&awake[is_managed], filter_accepts(&filter, profile, row) ? row->weight : 0);
	}
	free(roles);
	free(in_stack);
	return has_mixed_stack && (running[true] > running[false] || awake[true] > awake[false]);
}

static uint32_t *add_nodes(struct profile *profile, const uint8_t *roles)
{
	size_t count = profile->nodes.count;
	uint32_t *shown = must_calloc(count, sizeof *shown);
	uint32_t *bare = must_calloc(count, sizeof *bare); // the same stack, if it were to lose its native frames
	bool *is_managed = must_calloc(count, sizeof *is_managed);
	struct map index = {0};
	for (uint32_t i = 1; i < count; i++)
		map_put(&index, profile->nodes.items[i].caller, profile->nodes.items[i].function, i + 1);
	for (uint32_t i = 1; i < count; i++) {
		struct node node = profile->nodes.items[i];
		enum role role = roles[node.function];
		is_managed[i] = role == ROLE_MANAGED || (role != ROLE_OTHER_STACK && is_managed[node.caller]);
		if (!is_managed[i])
			shown[i] = nodes_add(profile, &index, shown[node.caller], node.function, node.is_inlined);
		bare[i] = role == ROLE_OTHER_STACK ? shown[i]
		          : role == ROLE_FOLDED
		              ? bare[node.caller]
		              : nodes_add(profile, &index, bare[node.caller], node.function, node.is_inlined);
		if (is_managed[i])
			shown[i] = bare[i];
	}
	map_free(&index);
	free(is_managed);
	free(bare);
	return shown;
}

uint32_t *profile_add_managed_nodes(struct profile *profile, struct kept_native kept)
{
	uint8_t *roles = roles_of(profile, kept);
	uint32_t *shown = add_nodes(profile, roles);
	free(roles);
	return shown;
}

// For each stack, its innermost frame that is not folded, or 0. The caller frees it.
static uint32_t *find_calling_frames(const struct profile *profile, const uint8_t *roles)
{
	uint32_t *of_frame = must_calloc(profile->frames.count, sizeof *of_frame),
	         *of_stack = must_calloc(profile->stacks.count, sizeof *of_stack);
	for (uint32_t i = 1; i < profile->frames.count; i++) {
		const struct profile_frame *frame = &profile->frames.items[i];
		of_frame[i] = roles[frame->function] == ROLE_FOLDED ? of_frame[frame->inlined_into] : i;
	}
	for (size_t i = 1; i < profile->stacks.count; i++) {
		const struct stack *stack = &profile->stacks.items[i];
		of_stack[i] = of_frame[stack->frame] ? of_frame[stack->frame] : of_stack[stack->caller];
	}
	free(of_frame);
	return of_stack;
}

// Takes the weight out of a row, with its share of the other events.
static struct row split_off(struct row *row, uint64_t weight)
{
	struct row part = *row;
	part.weight = weight;
	for (size_t i = 0; i < COUNT_OF(row->other_counts); i++) {
		part.other_counts[i] = (uint64_t)((double)row->other_counts[i] * (double)weight / (double)row->weight);
		row->other_counts[i] = saturating_sub(row->other_counts[i], part.other_counts[i]);
	}
	row->weight -= weight;
	return part;
}

// A row has only its innermost line. One native function may be called from several lines, so its row is split.
static void give_calling_lines(struct profile *profile, const uint8_t *roles, const bool *has_lost_leaf)
{
	uint32_t *calling = find_calling_frames(profile, roles);
	uint32_t *stacks_left = must_calloc(profile->rows.count + 1, sizeof *stacks_left);
	array_each (part, &profile->stack_weights)
		stacks_left[part->row]++;
	array_each (part, &profile->stack_weights) {
		struct row *row = &profile->rows.items[part->row];
		const struct profile_frame *frame = &profile->frames.items[calling[part->stack]];
		bool is_last = !--stacks_left[part->row];
		if (!has_lost_leaf[part->row] || row->link ||
		    frame->function != profile->nodes.items[row->node].function)
			continue;
		// Scaling rounds a row and its stacks each for itself, so the last stack gets what is left.
		if (is_last) {
			row->line = frame->line;
		} else if (part->weight && part->weight < row->weight) {
			struct row own = split_off(row, part->weight);
			own.line = frame->line;
			part->row = (uint32_t)profile->rows.count;
			array_push(&profile->rows, own);
		}
	}
	free(stacks_left);
	free(calling);
}

void profile_fold_native(struct profile *profile, struct kept_native kept)
{
	uint8_t *roles = roles_of(profile, kept);
	uint32_t *shown = add_nodes(profile, roles);
	bool *has_lost_leaf = must_calloc(profile->rows.count + 1, sizeof *has_lost_leaf);
	for (size_t i = 0; i < profile->rows.count; i++) {
		struct row *row = &profile->rows.items[i];
		uint32_t leaf = profile->nodes.items[row->node].function;
		row->node = shown[row->node];
		has_lost_leaf[i] = profile->nodes.items[row->node].function != leaf;
		if (has_lost_leaf[i])
			row->line = (struct source_line){0};
	}
	array_each (link, &profile->links)
		link->node = shown[link->node];
	array_each (thread, &profile->deadlocked)
		thread->node = shown[thread->node];
	// A sample does not say which stack of its row it had. Blame moves weight between rows without its stacks.
	if (!profile->samples.count && !profile->is_blamed)
		give_calling_lines(profile, roles, has_lost_leaf);
	free(has_lost_leaf);
	free(shown);
	free(roles);
}
