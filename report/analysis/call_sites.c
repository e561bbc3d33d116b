#include "report/analysis/call_sites.h"

#include "report/model/located.h"

struct gathering {
	const struct profile *profile;
	struct table table;
	struct map index;
	ARRAY(const struct stack_weight *) counted; // by entry, the latest
};

static void count_site(struct gathering *all, const struct stack_weight *part, const struct located_call *call,
                       uint32_t callee, bool is_self)
{
	const struct row *row = &all->profile->rows.items[part->row];
	struct source_line line = all->profile->frames.items[call->frame].line;
	uint32_t index =
	    array_intern_index(&all->table.entries, &all->index, (uint64_t)call->function << 32 | callee,
	                       (uint64_t)line.file << 32 | line.number, {call->function, line, .callee = callee});
	while (index >= all->counted.count)
		array_push(&all->counted, NULL);
	struct entry *entry = &all->table.entries.items[index];
	entry->self[0] += is_self ? part->weight : 0;
	if (all->counted.items[index] == part)
		return;
	all->counted.items[index] = part;
	entry->total.all += part->weight;
	entry->total.by_state[row->state] += part->weight;
}

static void count_stack(struct gathering *all, const struct stack_weight *part, const located_t *calls,
                        enum call_sites sites, uint32_t function)
{
	size_t outermost = calls->count - 1;
	if (sites == SITES_IN_ROOT)
		count_site(all, part, &calls->items[outermost], outermost ? calls->items[outermost - 1].function : 0,
		           !outermost);
	for (size_t i = 0; i < calls->count && sites == SITES_OF_ALL; i++)
		count_site(all, part, &calls->items[i], 0, !i);
	while (sites == SITES_CALLING_ONE && outermost && calls->items[outermost].function != function)
		if (calls->items[--outermost].function == function)
			count_site(all, part, &calls->items[outermost + 1], 0, false);
}

struct table table_of_call_sites(const struct profile *profile, const struct filter *filter,
                                 enum call_sites sites, uint32_t function)
{
	struct gathering all = {profile};
	located_t calls = {0};
	array_each (part, &profile->stack_weights) {
		const struct row *row = &profile->rows.items[part->row];
		if (!filter_accepts(filter, profile, row) || !row->node)
			continue;
		locate_calls(profile, row->node, part->stack, SIZE_MAX, &calls);
		count_stack(&all, part, &calls, sites, function);
		all.table.all.all += part->weight;
	}
	table_sort(&all.table, BY_TOTAL);
	array_free(&calls);
	array_free(&all.counted);
	map_free(&all.index);
	return all.table;
}
