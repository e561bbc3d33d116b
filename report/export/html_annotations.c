#include "report/export/html_annotations.h"

#include "report/analysis/tables.h"
#include "report/annotate/annotation.h"
#include "report/model/managed.h"

enum {
	MOST_BY_SELF = 25,
	MOST_BY_TOTAL = 15,
	SMALLEST_PART = 200, // of the profile, that a function must have
	MOST_CODES = 4,      // of one function, which a JIT may have compiled many times
	MOST_ITEMS = 1000,   // lines of a file, or instructions of a piece of code
	CONTEXT = 3,         // the items around a hot one that stay when there are more
	MOST_BYTES = 4 << 20,
};

static uint64_t total_of(const json_t *items, size_t index)
{
	return (uint64_t)json_integer_value(json_object_get(json_array_get(items, index), "total"));
}

// The items near one that has at least this weight.
static json_t *hot_items(const json_t *items, uint64_t least)
{
	json_t *kept = json_array();
	for (size_t i = 0, next = 0; i < json_array_size(items); i++) {
		if (total_of(items, i) < least)
			continue;
		if (next && next + CONTEXT < i)
			json_object_set_new(json_array_get(items, i - CONTEXT), "is_after_gap", json_true());
		for (next = max_u64(next, saturating_sub(i, CONTEXT));
		     next <= i + CONTEXT && next < json_array_size(items); next++)
			json_array_append(kept, json_array_get(items, next));
	}
	return kept;
}

// Returns whether any part has lost items.
static bool shorten(json_t *parts, const char *key)
{
	bool is_shortened = false;
	for (size_t i = 0; i < json_array_size(parts); i++) {
		json_t *part = json_array_get(parts, i);
		for (uint64_t least = 1; json_array_size(json_object_get(part, key)) > MOST_ITEMS; least *= 2) {
			json_object_set_new(part, key, hot_items(json_object_get(part, key), least));
			is_shortened = true;
		}
	}
	return is_shortened;
}

static json_t *brief_annotation(const struct profile *profile, uint32_t function, const struct filter *filter)
{
	json_t *annotation = json_of_annotation(profile, function, filter),
	       *codes = json_object_get(annotation, "code");
	bool is_shortened = json_array_size(codes) > MOST_CODES;
	while (json_array_size(codes) > MOST_CODES)
		json_array_remove(codes, MOST_CODES);
	is_shortened |= shorten(codes, "instructions");
	is_shortened |= shorten(json_object_get(annotation, "files"), "lines");
	if (is_shortened)
		json_array_append_new(
		    json_object_get(annotation, "notes"),
		    json_string("the page has only its hottest parts; 'sonde annotate --all' shows the rest"));
	json_object_set_new(annotation, "function", json_count(function));
	return annotation;
}

// A managed function is also as hot as the native code that it calls, since the managed view shows it so.
static void add_folded_time(struct table *table, const struct profile *profile, const struct filter *filter,
                            const uint8_t *roles)
{
	uint32_t *owners = must_calloc(profile->nodes.count, sizeof *owners);
	uint64_t *folded = must_calloc(profile->functions.count, sizeof *folded);
	for (size_t i = 1; i < profile->nodes.count; i++) {
		const struct node *node = &profile->nodes.items[i];
		owners[i] = roles[node->function] == ROLE_FOLDED ? owners[node->caller] : node->function;
	}
	array_each (row, &profile->rows)
		if (filter_accepts(filter, profile, row) &&
		    roles[profile->nodes.items[row->node].function] == ROLE_FOLDED)
			add_weight(&folded[owners[row->node]], row->weight);
	array_each (entry, &table->entries)
		add_weight(&entry->self[0], folded[entry->index]);
	free(folded);
	free(owners);
}

json_t *json_of_hottest_annotations(const struct profile *profile, const uint8_t *roles)
{
	// Blame moves weight between rows without its addresses.
	if (profile->is_blamed)
		return json_array();
	struct filter filter = {.leaves_out_sleepers = profile_has_worker(profile)};
	struct table table = table_of_functions(profile, &filter, BY_SELF);
	if (roles)
		add_folded_time(&table, profile, &filter, roles);
	json_t *annotations = json_array();
	bool *is_done = must_calloc(profile->functions.count, sizeof *is_done);
	size_t room = MOST_BYTES;
	for (enum table_order order = BY_SELF; order <= BY_TOTAL; order++) {
		size_t left = order == BY_SELF ? MOST_BY_SELF : MOST_BY_TOTAL;
		table_sort(&table, order);
		array_each (entry, &table.entries) {
			if (!left ||
			    (order == BY_SELF ? entry->self[0] : entry->total.all) <= table.all.all / SMALLEST_PART)
				break;
			if (is_done[entry->index] || profile->functions.items[entry->index].kind == FUNCTION_MARKER)
				continue;
			is_done[entry->index] = true;
			left--;
			json_t *annotation = brief_annotation(profile, entry->index, &filter);
			size_t size = json_dumpb(annotation, NULL, 0, JSON_COMPACT);
			// A module or a region that stands in for functions has no weight of this kind.
			if (size <= room && json_integer_value(json_object_get(annotation, "total"))) {
				room -= size;
				json_array_append(annotations, annotation);
			}
			json_decref(annotation);
		}
	}
	free(is_done);
	table_free(&table);
	return annotations;
}
