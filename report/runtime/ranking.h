// The rows of a runtime's tables, heaviest first. Rows with nothing in them are left out.
#pragma once

#include "report/runtime/runtime.h"

struct rank {
	uint64_t weight;
	uint32_t index;
};

// The caller frees it with array_free.
typedef ARRAY(struct rank) ranking_t;

enum method_order { METHODS_BY_TOTAL, METHODS_BY_SELF, METHODS_BY_CALLS, METHODS_BY_OUTERMOST };
enum class_order { CLASSES_BY_BYTES, CLASSES_BY_COUNT, CLASSES_BY_GROWTH };

ranking_t rank_methods(const struct runtime *runtime, enum method_order order);
ranking_t rank_allocations(const struct runtime *runtime, enum class_order order);
ranking_t rank_locks(const struct runtime *runtime);
// By growth, it has only the classes that grew.
ranking_t rank_heap_classes(const struct heapshot *shot, enum class_order order);
void ranking_sort(ranking_t *ranking);

// The indexes of the counters' series, by counter and then by time. `weight` is the counter.
ranking_t counter_series_by_counter(const struct runtime *runtime);
