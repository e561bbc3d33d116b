// The flat table of hits. In an .mlpd log a hit is named by its address alone, and in a .sonde log by its
// stack.
#include "report/mprof/mprof.h"
#include "writer/mlpd/format.h"

struct place {
	const char *name, *binary;
};

struct hits {
	ARRAY(struct place) places;
	ranking_t ranking; // in step with the places, until it is sorted
	struct map index;
	uint64_t all, managed, unresolved;
};

// `identity` tells places of one name apart.
static void add_hits(struct hits *hits, const void *identity, struct place place, uint64_t count)
{
	uint32_t index = array_intern_index(&hits->places, &hits->index, (uintptr_t)identity, 0, place);
	if (index >= hits->ranking.count)
		array_push(&hits->ranking, {0, index});
	hits->ranking.items[index].weight += count;
}

static code_ranges_t sorted_copy(const code_ranges_t *ranges)
{
	code_ranges_t copy = {0};
	array_each (range, ranges)
		array_push(&copy, *range);
	array_sort(&copy, compare_keys);
	return copy;
}

// `reach` is 0 to go by their sizes.
static const struct code_range *range_at(const code_ranges_t *ranges, uint64_t address, uint64_t reach)
{
	size_t position = array_count_up_to(ranges, address);
	const struct code_range *range = position ? &ranges->items[position - 1] : NULL;
	return range && address - range->start < (reach ? reach : range->size) ? range : NULL;
}

static void name_addresses(const struct runtime *runtime, struct hits *hits)
{
	code_ranges_t methods = {0}, symbols = sorted_copy(&runtime->symbols),
	              binaries = sorted_copy(&runtime->binaries);
	array_each (method, &runtime->methods)
		if (method->code && method->size)
			array_push(&methods, {method->code, method->size, method->name});
	array_sort(&methods, compare_keys);
	map_each (hit, &runtime->hits) {
		const struct code_range *method = range_at(&methods, hit->key, 0);
		const struct code_range *symbol = method ? NULL : range_at(&symbols, hit->key, MLPD_SYMBOL_REACH);
		const struct code_range *binary =
		    method ? NULL : range_at(&binaries, symbol ? symbol->start : hit->key, 0);
		const struct code_range *named = method ? method : symbol ? symbol : binary;
		hits->all += hit->value;
		hits->managed += method ? hit->value : 0;
		hits->unresolved += method || symbol ? 0 : hit->value;
		if (named)
			add_hits(hits, named, (struct place){named->name, symbol && binary ? binary->name : NULL},
			         hit->value);
	}
	array_free(&methods);
	array_free(&symbols);
	array_free(&binaries);
}

static void name_stacks(const struct profile *profile, struct hits *hits)
{
	uint64_t thread = profile->runtime->request.thread;
	uint64_t *weights = must_calloc(profile->functions.count, sizeof *weights);
	array_each (row, &profile->rows)
		if (!thread || thread == profile->threads.items[row->thread].key)
			weights[profile->nodes.items[row->node].function] += row->weight;
	array_each (function, &profile->functions) {
		uint64_t count = (weights[function - profile->functions.items] + profile->period / 2) / profile->period;
		bool is_managed = function->kind == FUNCTION_MANAGED;
		hits->all += count;
		hits->managed += is_managed ? count : 0;
		if (count)
			add_hits(hits, function,
			         (struct place){function->name, is_managed || !*function->module ? NULL : function->module},
			         count);
	}
	free(weights);
}

static void print_share(const struct mprof *mprof, const char *label, uint64_t part, uint64_t all)
{
	fprintf(mprof->out, "\t%-16s %6" PRIu64 " (%4.1f%%)\n", label, part, 100.0 * (double)part / (double)all);
}

static void print_hits(const struct mprof *mprof, struct hits *hits)
{
	static const char *const kinds[] = {"cycles",
	                                    "cycles",
	                                    "instructions retired",
	                                    "cache misses",
	                                    "cache references",
	                                    "executed branches",
	                                    "unpredicted branches"};
	unsigned kind = mprof->runtime->hit_kind;
	fprintf(mprof->out, "\nStatistical samples summary\n\tSample type: %s\n",
	        mprof->profile->events.count ? mprof->profile->events.items[0]
	        : kind < COUNT_OF(kinds)     ? kinds[kind]
	                                     : "unknown");
	print_share(mprof, "Unmanaged hits:", hits->all - hits->managed, hits->all);
	print_share(mprof, "Managed hits:", hits->managed, hits->all);
	print_share(mprof, "Unresolved hits:", hits->unresolved, hits->all);
	fputs("\t  Hits      % Method name\n", mprof->out);
	ranking_sort(&hits->ranking);
	array_each (rank, &hits->ranking) {
		const struct place *place = &hits->places.items[rank->index];
		double percent = (double)rank->weight * 100 / (double)hits->all;
		if (percent < 0.1 && !mprof->is_verbose)
			break;
		fprintf(mprof->out, "\t%6" PRIu64 " %6.2f ", rank->weight, percent);
		if (place->binary)
			fprintf(mprof->out, "%-36s in %s\n", place->name, place->binary);
		else
			fprintf(mprof->out, "%s\n", place->name);
	}
}

void mprof_samples(const struct mprof *mprof)
{
	struct hits hits = {0};
	if (mprof->runtime->hits.count)
		name_addresses(mprof->runtime, &hits);
	else
		name_stacks(mprof->profile, &hits);
	if (hits.all)
		print_hits(mprof, &hits);
	array_free(&hits.places);
	array_free(&hits.ranking);
	map_free(&hits.index);
}
