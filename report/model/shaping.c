#include "report/model/shaping.h"

#include "base/text.h"
#include "report/model/located.h"
#include "report/model/patterns.h"

enum { LONGEST_CYCLE = 8 };

void shaping_find_names(struct shaping *shaping, const struct profile *profile)
{
	for (size_t i = 0; i <= MOST_HIDDEN; i++) {
		const char *typed = i < MOST_HIDDEN ? shaping->hidden[i] : shaping->root;
		for (size_t j = 1; typed && j < profile->functions.count; j++)
			shaping->names |= (uint64_t)name_is(profile->functions.items[j].name, typed) << i;
	}
}

bool shaping_root_is_name(const struct shaping *shaping)
{
	return shaping->names >> MOST_HIDDEN & 1;
}

bool shaping_is_root(const struct shaping *shaping, const struct profile *profile, uint32_t function)
{
	return shaping->root ? name_is_or_matches(profile->functions.items[function].name, shaping->root,
	                                          shaping_root_is_name(shaping))
	                     : function == shaping->root_function;
}

static bool hides(const struct shaping *shaping, size_t index, const struct function *function)
{
	const char *typed = shaping->hidden[index];
	bool is_name = shaping->names >> index & 1;
	return name_is_or_matches(function->name, typed, is_name) ||
	       (*function->module && name_is_or_matches(text_file_name(function->module), typed, is_name));
}

bool shaping_can_hide(const struct shaping *shaping, const struct profile *profile, size_t index)
{
	array_each (function, &profile->functions)
		if (hides(shaping, index, function))
			return true;
	return false;
}

// If a call of the function from this node repeats a cycle, gives the node at which that first ended. Otherwise
// 0.
static uint32_t end_of_first_cycle(const struct profile *profile, uint32_t caller, uint32_t function)
{
	uint32_t functions[2 * LONGEST_CYCLE] = {function}, nodes[2 * LONGEST_CYCLE] = {0};
	size_t count = 1;
	for (; caller && count < COUNT_OF(nodes); caller = profile->nodes.items[caller].caller, count++) {
		nodes[count] = caller;
		functions[count] = profile->nodes.items[caller].function;
	}
	for (size_t length = 1; 2 * length <= count; length++)
		if (memcmp(functions, functions + length, length * sizeof *functions) == 0)
			return nodes[length];
	return 0;
}

void profile_shape(struct profile *profile, const struct shaping *shaping)
{
	bool has_root = shaping->root || shaping->root_function;
	if (!has_root && !shaping->leaves_out_inlined && !shaping->hidden_count && !shaping->folds_recursion)
		return;
	struct role {
		bool is_root, is_hidden;
	} *roles = must_calloc(profile->functions.count, sizeof *roles);
	for (uint32_t i = 1; i < profile->functions.count; i++) {
		roles[i].is_root = !has_root || shaping_is_root(shaping, profile, i);
		for (size_t j = 0; j < shaping->hidden_count; j++)
			roles[i].is_hidden |= hides(shaping, j, &profile->functions.items[i]);
	}
	struct map index = {0};
	size_t count = profile->nodes.count;
	uint32_t *shown = must_calloc(count, sizeof *shown);
	bool *is_in_root = must_calloc(count, sizeof *is_in_root);
	for (size_t i = 1; i < count; i++) {
		struct node node = profile->nodes.items[i];
		bool is_left_out = node.is_inlined && shaping->leaves_out_inlined;
		is_in_root[i] = is_in_root[node.caller] || (!is_left_out && roles[node.function].is_root);
		shown[i] = shown[node.caller];
		if (is_left_out || !is_in_root[i] || roles[node.function].is_hidden)
			continue;
		uint32_t first = shaping->folds_recursion ? end_of_first_cycle(profile, shown[i], node.function) : 0;
		shown[i] = first ? first : nodes_add(profile, &index, shown[i], node.function, node.is_inlined);
	}
	array_push(&profile->functions, {MARKER_HIDDEN, "", FUNCTION_MARKER});
	uint32_t hidden = nodes_add(profile, &index, 0, (uint32_t)profile->functions.count - 1, false);
	for (size_t i = 1; i < count; i++)
		shown[i] = shown[i] ? shown[i] : hidden;
	profile_replace_nodes(profile, shown);
	map_free(&index);
	free(is_in_root);
	free(shown);
	free(roles);
}
