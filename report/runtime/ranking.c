#include "report/runtime/ranking.h"

static int heaviest_first(const void *left, const void *right)
{
	const struct rank *a = left, *b = right;
	return a->weight != b->weight ? compare_u64(b->weight, a->weight) : compare_u64(a->index, b->index);
}

void ranking_sort(ranking_t *ranking)
{
	array_sort(ranking, heaviest_first);
}

ranking_t rank_methods(const struct runtime *runtime, enum method_order order)
{
	ranking_t ranking = {0};
	for (uint32_t i = 0; i < runtime->methods.count; i++) {
		const struct method *method = &runtime->methods.items[i];
		uint64_t weights[] = {method->self_time + method->callee_time, method->self_time, method->calls,
		                      method->outermost_time};
		if (method->calls)
			array_push(&ranking, {weights[order], i});
	}
	ranking_sort(&ranking);
	return ranking;
}

ranking_t rank_allocations(const struct runtime *runtime, enum class_order order)
{
	ranking_t ranking = {0};
	for (uint32_t i = 0; i < runtime->classes.count; i++) {
		const struct class *class = &runtime->classes.items[i];
		if (class->objects)
			array_push(&ranking, {order == CLASSES_BY_COUNT ? class->objects : class->bytes, i});
	}
	ranking_sort(&ranking);
	return ranking;
}

ranking_t rank_locks(const struct runtime *runtime)
{
	ranking_t ranking = {0};
	for (uint32_t i = 1; i < runtime->locks.count; i++)
		array_push(&ranking, {runtime->locks.items[i].wait_time, i});
	ranking_sort(&ranking);
	return ranking;
}

ranking_t rank_heap_classes(const struct heapshot *shot, enum class_order order)
{
	ranking_t ranking = {0};
	for (uint32_t i = 0; i < shot->classes.count; i++) {
		const struct heap_class *entry = &shot->classes.items[i];
		uint64_t weights[] = {entry->bytes, entry->objects, (uint64_t)entry->more_bytes};
		if (order != CLASSES_BY_GROWTH || entry->more_bytes > 0)
			array_push(&ranking, {weights[order], i});
	}
	ranking_sort(&ranking);
	return ranking;
}

static int lightest_first(const void *left, const void *right)
{
	const struct rank *a = left, *b = right;
	return a->weight != b->weight ? compare_u64(a->weight, b->weight) : compare_u64(a->index, b->index);
}

ranking_t counter_series_by_counter(const struct runtime *runtime)
{
	ranking_t ranking = {0};
	for (uint32_t i = 0; i < runtime->counter_series.count; i++)
		array_push(&ranking, {runtime->counter_series.items[i].counter, i});
	array_sort(&ranking, lightest_first);
	return ranking;
}
