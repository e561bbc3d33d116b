#include "report/analysis/tables.h"

#include "base/containers/map.h"

static void add_weights(struct weights *to, const struct weights *from)
{
	for (int i = 0; i < STATE_COUNT; i++)
		to->by_state[i] += from->by_state[i];
	to->all += from->all;
}

static void add_row(struct weights *to, const struct row *row)
{
	to->by_state[row->state] += row->weight;
	to->all += row->weight;
}

static void add_to_self(struct entry *entry, const struct row *row)
{
	entry->self[0] += row->weight;
	for (size_t i = 1; i < LOG_MOST_EVENTS; i++)
		entry->self[i] += row->other_counts[i - 1];
}

// Goes through the tree of nodes, and counts each function at its outermost call.
static void add_totals(const struct profile *profile, const struct weights *of_node, struct entry *entries)
{
	struct links {
		uint32_t first_callee, next_sibling;
	} *links = must_calloc(profile->nodes.count, sizeof *links);
	uint32_t *open_calls = must_calloc(profile->functions.count, sizeof *open_calls);
	const struct node *nodes = profile->nodes.items;
	for (uint32_t node = 1; node < profile->nodes.count; node++) {
		links[node].next_sibling = links[nodes[node].caller].first_callee;
		links[nodes[node].caller].first_callee = node;
	}
	for (uint32_t node = links[0].first_callee; node;) {
		if (!open_calls[nodes[node].function]++)
			add_weights(&entries[nodes[node].function].total, &of_node[node]);
		uint32_t next = links[node].first_callee;
		for (; !next && node; node = nodes[node].caller) {
			open_calls[nodes[node].function]--;
			next = links[node].next_sibling;
		}
		node = next;
	}
	free(open_calls);
	free(links);
}

static int by_total(const void *left, const void *right)
{
	const struct entry *a = left, *b = right;
	int order = a->total.all != b->total.all ? compare_u64(b->total.all, a->total.all)
	                                         : compare_u64(b->self[0], a->self[0]);
	// Callers were met first.
	order = order ? order : compare_u64(a->index, b->index);
	return order ? order : compare_u64(a->line.number, b->line.number);
}

static int by_self(const void *left, const void *right)
{
	const struct entry *a = left, *b = right;
	return a->self[0] != b->self[0] ? compare_u64(b->self[0], a->self[0]) : by_total(left, right);
}

static int busiest_first(const void *left, const void *right)
{
	const struct entry *a = left, *b = right;
	int order = compare_u64(b->total.by_state[STATE_RUNNING], a->total.by_state[STATE_RUNNING]);
	return order ? order : by_total(left, right);
}

void table_sort(struct table *table, enum table_order order)
{
	array_sort(&table->entries, order == BY_TOTAL ? by_total : by_self);
}

struct table table_of_functions(const struct profile *profile, const struct filter *filter,
                                enum table_order order)
{
	struct entry *entries = must_calloc(profile->functions.count, sizeof *entries);
	struct weights *of_node = must_calloc(profile->nodes.count, sizeof *of_node);
	array_each (row, &profile->rows) {
		if (filter_accepts(filter, profile, row)) {
			add_row(&of_node[row->node], row);
			add_to_self(&entries[profile->nodes.items[row->node].function], row);
		}
	}
	for (size_t node = profile->nodes.count - 1; node > 0; node--)
		add_weights(&of_node[profile->nodes.items[node].caller], &of_node[node]);
	add_totals(profile, of_node, entries);
	struct table table = {{entries, 0, profile->functions.count}, of_node[0]};
	free(of_node);
	for (uint32_t i = 0; i < profile->functions.count; i++) {
		entries[i].index = i;
		if (entries[i].total.all)
			entries[table.entries.count++] = entries[i];
	}
	table_sort(&table, order);
	return table;
}

struct table table_of_regions(const struct profile *profile, const struct filter *filter)
{
	struct entry *entries = must_calloc(profile->regions.count, sizeof *entries);
	struct table table = {{entries, 0, profile->regions.count}};
	array_each (row, &profile->rows) {
		if (!filter_accepts(filter, profile, row))
			continue;
		add_row(&table.all, row);
		entries[row->region].own += row->weight;
		for (uint32_t at = row->region; at; at = profile->regions.items[at].outer) {
			add_row(&entries[at].total, row);
			add_to_self(&entries[at], row);
		}
	}
	for (uint32_t i = 1; i < profile->regions.count; i++) {
		entries[i].index = i;
		if (!profile->regions.items[i].is_left_out && (entries[i].total.all || profile->regions.items[i].count))
			entries[table.entries.count++] = entries[i];
	}
	array_sort(&table.entries, by_total);
	return table;
}

enum grouping { GROUP_LINES, GROUP_THREADS, GROUP_PROCESSES };

static struct table group_rows(const struct profile *profile, const struct filter *filter,
                               enum grouping grouping)
{
	struct table table = {0};
	struct map known = {0};
	array_each (row, &profile->rows) {
		if (!filter_accepts(filter, profile, row))
			continue;
		uint32_t index = grouping == GROUP_LINES     ? profile->nodes.items[row->node].function
		                 : grouping == GROUP_THREADS ? row->thread
		                                             : profile->threads.items[row->thread].process;
		struct source_line line = grouping == GROUP_LINES ? row->line : (struct source_line){0};
		struct entry *entry =
		    array_intern(&table.entries, &known, index, (uint64_t)line.file << 32 | line.number, {index, line});
		add_to_self(entry, row);
		add_row(&entry->total, row);
		add_row(&table.all, row);
	}
	map_free(&known);
	array_sort(&table.entries, grouping == GROUP_LINES ? by_self : busiest_first);
	return table;
}

struct table table_of_lines(const struct profile *profile, const struct filter *filter)
{
	return group_rows(profile, filter, GROUP_LINES);
}

struct table table_of_threads(const struct profile *profile, const struct filter *filter, bool by_process)
{
	return group_rows(profile, filter, by_process ? GROUP_PROCESSES : GROUP_THREADS);
}
