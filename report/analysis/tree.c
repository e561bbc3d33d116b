#include "report/analysis/tree.h"

#include <string.h>

#include "base/containers/map.h"

// Nodes with their weights. Node 0 is above the roots.
struct weighed {
	const struct profile *profile;
	struct tree_shape shape;
	const struct node *nodes;
	size_t count;
	uint64_t *self, *total;
};

// Siblings come together, in the order of drawing.
static int by_caller(const void *left, const void *right, void *context)
{
	const struct weighed *weighed = context;
	const struct function *functions = weighed->profile->functions.items;
	uint32_t a = *(const uint32_t *)left, b = *(const uint32_t *)right;
	int order = compare_u64(weighed->nodes[a].caller, weighed->nodes[b].caller);
	if (!order && !weighed->shape.is_alphabetical)
		order = compare_u64(weighed->total[b], weighed->total[a]);
	order =
	    order ? order
	          : strcmp(functions[weighed->nodes[a].function].name, functions[weighed->nodes[b].function].name);
	return order ? order : compare_u64(a, b);
}

struct pending {
	uint32_t node;
	struct branch branch;
};

static struct tree flatten(struct weighed *weighed, uint64_t all)
{
	struct tree tree = {.all = all};
	ARRAY(uint32_t) sorted = {0};
	ARRAY(struct pending) pending = {0};
	uint64_t least = max_u64((uint64_t)((double)all * weighed->shape.least_share), 1);
	for (uint32_t node = 1; node < weighed->count; node++)
		if (weighed->total[node] && weighed->total[weighed->nodes[node].caller] >= least)
			array_push(&sorted, node);
	if (sorted.count)
		qsort_r(sorted.items, sorted.count, sizeof *sorted.items, by_caller, weighed);
	uint32_t *end_of_children = must_calloc(weighed->count, sizeof *end_of_children);
	for (uint32_t i = 0; i < sorted.count; i++)
		end_of_children[weighed->nodes[sorted.items[i]].caller] = i + 1;

	for (array_push(&pending, {0, {.depth = UINT32_MAX}}); pending.count;) {
		struct pending parent = pending.items[--pending.count];
		size_t first = pending.count;
		uint64_t end = parent.branch.start + weighed->total[parent.node] - weighed->self[parent.node];
		if (parent.node)
			array_push(&tree.branches, parent.branch);
		for (uint32_t i = end_of_children[parent.node];
		     i && sorted.items && weighed->nodes[sorted.items[i - 1]].caller == parent.node; i--) {
			uint32_t node = sorted.items[i - 1];
			end -= weighed->total[node];
			tree.left_out += weighed->total[node] < least;
			if (weighed->total[node] >= least)
				array_push(&pending,
				           {node,
				            {weighed->nodes[node].function, parent.branch.depth + 1, weighed->total[node],
				             weighed->self[node], end, weighed->nodes[node].is_inlined,
				             .is_last_child = pending.count == first}});
		}
		if (pending.count == first + 1)
			pending.items[first].branch.is_only_child = true;
	}
	free(end_of_children);
	array_free(&sorted);
	array_free(&pending);
	return tree;
}

static void add_up(struct weighed *weighed)
{
	weighed->total = must_memdup(weighed->self, weighed->count * sizeof *weighed->self);
	for (size_t node = weighed->count - 1; node > 0; node--)
		weighed->total[weighed->nodes[node].caller] += weighed->total[node];
}

static struct weighed weigh(const struct profile *profile, const struct filter *filter, struct tree_shape shape)
{
	struct weighed weighed = {profile, shape, profile->nodes.items, profile->nodes.count,
	                          must_calloc(profile->nodes.count, sizeof(uint64_t))};
	array_each (row, &profile->rows)
		if (filter_accepts(filter, profile, row))
			weighed.self[row->node] += row->weight;
	add_up(&weighed);
	return weighed;
}

static void release(struct weighed *weighed)
{
	free(weighed->self);
	free(weighed->total);
}

struct tree tree_of_calls(const struct profile *profile, const struct filter *filter, struct tree_shape shape)
{
	struct weighed weighed = weigh(profile, filter, shape);
	struct tree tree = flatten(&weighed, weighed.total[0]);
	release(&weighed);
	return tree;
}

struct tree tree_of_callers(const struct profile *profile, const struct filter *filter, uint32_t function,
                            struct tree_shape shape)
{
	struct weighed calls = weigh(profile, filter, shape);
	ARRAY(struct node) nodes = {0};
	ARRAY(uint64_t) ends = {0}; // the weight of the paths that end at each node
	struct map known = {0};
	bool *is_inside = must_calloc(calls.count, sizeof *is_inside);
	array_push(&nodes, {0});
	array_push(&ends, 0);
	for (uint32_t call = 1; call < calls.count; call++) {
		bool was_inside = is_inside[calls.nodes[call].caller];
		is_inside[call] = was_inside || calls.nodes[call].function == function;
		if (was_inside || !is_inside[call] || !calls.total[call])
			continue;
		uint32_t at = 0;
		for (const struct node *step = &calls.nodes[call]; step != calls.nodes;
		     step = &calls.nodes[step->caller])
			at = array_intern_index(&nodes, &known, at, step->function, {at, step->function, step->is_inlined});
		while (ends.count < nodes.count)
			array_push(&ends, 0);
		ends.items[at] += calls.total[call];
	}
	struct weighed callers = {profile, shape, nodes.items, nodes.count, ends.items};
	add_up(&callers);
	struct tree tree = flatten(&callers, callers.total[0]);
	tree.all = calls.total[0];
	release(&callers);
	release(&calls);
	free(is_inside);
	array_free(&nodes);
	map_free(&known);
	return tree;
}
