#include "report/model/managed.h"

#include "base/text.h"
#include "report/model/located.h"
#include "report/model/patterns.h"

// These stand for a managed function that has no name, whose time is not its caller's.
#define NAMELESS_FRAMES "Interpreter,Builtins_InterpreterEntryTrampoline,Builtin:InterpreterEntryTrampoline"

static enum frame_role role_of(const struct function *function, struct kept_native kept)
{
	if (function->kind == FUNCTION_MARKER)
		return strcmp(function->name, MARKER_WAITING_FOR) == 0 ? ROLE_OTHER_STACK : ROLE_KEPT;
	if (text_is_in_list(function->name, NAMELESS_FRAMES, ','))
		return ROLE_KEPT;
	return function->kind == FUNCTION_MANAGED                                               ? ROLE_MANAGED
	       : kept.pattern && name_is_or_matches(function->name, kept.pattern, kept.is_name) ? ROLE_KEPT
	                                                                                        : ROLE_FOLDED;
}

uint8_t *profile_frame_roles(const struct profile *profile, struct kept_native kept)
{
	uint8_t *roles = must_calloc(profile->functions.count, 1);
	for (size_t i = 1; i < profile->functions.count; i++) {
		enum frame_role role = role_of(&profile->functions.items[i], kept);
		roles[i] = (uint8_t)(role == ROLE_FOLDED && i == kept.function ? ROLE_KEPT : role);
	}
	return roles;
}

bool profile_is_mostly_managed(const struct profile *profile)
{
	enum { MIXED = 1 << ROLE_MANAGED | 1 << ROLE_FOLDED };
	uint8_t *roles = profile_frame_roles(profile, (struct kept_native){0}),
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
		map_put(&index, profile->nodes.items[i].caller,
		        node_subkey(profile, profile->nodes.items[i].function, profile->nodes.items[i].is_inlined),
		        i + 1);
	for (uint32_t i = 1; i < count; i++) {
		struct node node = profile->nodes.items[i];
		enum frame_role role = roles[node.function];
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
	uint8_t *roles = profile_frame_roles(profile, kept);
	uint32_t *shown = add_nodes(profile, roles);
	free(roles);
	return shown;
}

void profile_fold_native(struct profile *profile, struct kept_native kept)
{
	uint32_t *shown = profile_add_managed_nodes(profile, kept);
	profile_replace_nodes(profile, shown);
	free(shown);
}
