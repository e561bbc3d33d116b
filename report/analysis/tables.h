// A profile's rows added up by function, line, thread or process, for text, JSON and `top` alike.
#pragma once

#include "report/model/profile.h"

struct weights {
	uint64_t by_state[STATE_COUNT], all;
};

struct entry {
	uint32_t index; // of the function, thread, process or region
	struct source_line line;
	uint64_t self[LOG_MOST_EVENTS]; // by event
	struct weights total;
	uint64_t own;    // of a region, without those inside it, which its `self` includes
	uint32_t callee; // of a call site, or 0
};

struct table {
	ARRAY(struct entry) entries; // sorted
	struct weights all;
};

enum table_order { BY_SELF, BY_TOTAL };

void table_sort(struct table *table, enum table_order order);
// A recursive function counts once for each sample.
struct table table_of_functions(const struct profile *profile, const struct filter *filter,
                                enum table_order order);
struct table table_of_lines(const struct profile *profile, const struct filter *filter);
struct table table_of_regions(const struct profile *profile, const struct filter *filter);
// Busiest first.
struct table table_of_threads(const struct profile *profile, const struct filter *filter, bool by_process);

static inline void table_free(struct table *table)
{
	array_free(&table->entries);
}
