// docs/reports.md lists the keys.
#include <math.h>

#include "report/runtime/ranking.h"
#include "report/views/views.h"

static json_t *allocations(const struct runtime *runtime)
{
	json_t *list = json_array();
	ranking_t ranking = rank_allocations(runtime, CLASSES_BY_BYTES);
	array_each (rank, &ranking) {
		const struct class *class = &runtime->classes.items[rank->index];
		json_array_append_new(list, json_pack("{s:s, s:o, s:o}", "class", class->name, "bytes",
		                                      json_count(class->bytes), "objects", json_count(class->objects)));
	}
	array_free(&ranking);
	return list;
}

static json_t *calls(const struct runtime *runtime)
{
	json_t *list = json_array();
	ranking_t ranking = rank_methods(runtime, METHODS_BY_SELF);
	array_each (rank, &ranking) {
		const struct method *method = &runtime->methods.items[rank->index];
		json_array_append_new(list, json_pack("{s:s, s:o, s:o, s:o}", "name", method->name, "calls",
		                                      json_count(method->calls), "self", json_count(method->self_time),
		                                      "total", json_count(method->outermost_time)));
	}
	array_free(&ranking);
	return list;
}

static json_t *locks(const struct runtime *runtime)
{
	json_t *list = json_array();
	ranking_t ranking = rank_locks(runtime);
	array_each (rank, &ranking) {
		const struct lock *lock = &runtime->locks.items[rank->index];
		json_t *holders = json_array();
		for (size_t i = 0; i < lock->holder_count; i++) {
			const struct lock_holder *holder = &runtime->lock_holders.items[lock->first_holder + i];
			json_array_append_new(
			    holders, json_pack("{s:s, s:o}", "thread", holder->name, "total", json_count(holder->time)));
		}
		json_array_append_new(list, json_pack("{s:o, s:s?, s:o, s:o, s:o, s:o}", "object",
		                                      json_count(lock->object), "class", lock_class_name(runtime, lock),
		                                      "holders", holders, "contentions", json_count(lock->contentions),
		                                      "total", json_count(lock->wait_time), "longest",
		                                      json_count(lock->longest_wait)));
	}
	array_free(&ranking);
	return list;
}

static json_t *exceptions(const struct runtime *runtime)
{
	const uint64_t *clauses = runtime->clauses;
	return json_pack("{s:o, s:o, s:o, s:o, s:o}", "thrown", json_count(runtime->throws), "catch",
	                 json_count(clauses[CLAUSE_CATCH]), "filter", json_count(clauses[CLAUSE_FILTER]), "finally",
	                 json_count(clauses[CLAUSE_FINALLY]), "fault", json_count(clauses[CLAUSE_FAULT]));
}

static json_t *spans(const struct collections *each)
{
	return json_pack("{s:o, s:o, s:o}", "count", json_count(each->count), "total", json_count(each->time),
	                 "longest", json_count(each->longest));
}

static json_t *collections(const struct runtime *runtime)
{
	return json_pack("{s:o, s:o, s:o, s:o, s:o, s:o}", "pauses", spans(&runtime->pauses), "minor",
	                 spans(&runtime->collections[0]), "major", spans(&runtime->collections[1]), "largest_heap",
	                 json_count(runtime->largest_heap), "moves", json_count(runtime->moves), "finalized",
	                 json_count(runtime->finalized));
}

static json_t *heap_class(const struct runtime *runtime, const struct heap_class *entry)
{
	json_t *holders = json_array();
	for (uint32_t path = heap_holder(runtime, entry); path; path = runtime->paths.items[path].before) {
		const struct heap_path *step = &runtime->paths.items[path];
		json_array_append_new(holders,
		                      json_string(step->class ? runtime->classes.items[step->class].name : step->root));
	}
	return json_pack("{s:s, s:o, s:o, s:I, s:I, s:o}", "class", runtime->classes.items[entry->class].name,
	                 "bytes", json_count(entry->bytes), "objects", json_count(entry->objects), "more_bytes",
	                 (json_int_t)entry->more_bytes, "more_objects", (json_int_t)entry->more_objects, "held_by",
	                 holders);
}

static json_t *heapshots(const struct runtime *runtime)
{
	json_t *list = json_array();
	array_each (shot, &runtime->heapshots) {
		json_t *classes = json_array();
		ranking_t ranking = rank_heap_classes(shot, CLASSES_BY_BYTES);
		array_each (rank, &ranking)
			json_array_append_new(classes, heap_class(runtime, &shot->classes.items[rank->index]));
		array_free(&ranking);
		json_array_append_new(list, json_pack("{s:o, s:o, s:o, s:o}", "time", json_count(shot->time), "bytes",
		                                      json_count(shot->bytes), "objects", json_count(shot->objects),
		                                      "classes", classes));
	}
	return list;
}

static json_t *names(const named_t *named)
{
	json_t *list = json_array();
	array_each (each, named)
		json_array_append_new(list, json_string(each->name ? each->name : ""));
	return list;
}

static json_t *metadata(const struct runtime *runtime)
{
	struct compiled compiled = runtime_compiled(runtime);
	return json_pack("{s:o, s:o, s:o, s:o}", "methods", json_count(compiled.methods), "code_size",
	                 json_count(compiled.size), "domains", names(&runtime->domains), "assemblies",
	                 names(&runtime->assemblies));
}

static json_t *number_or_null(const struct counter *counter, double number)
{
	if (!counter->has_value || counter->type == COUNTER_STRING || !isfinite(number))
		return json_null();
	return fabs(number) < 9e18 && number == trunc(number) ? json_integer((json_int_t)number)
	                                                      : json_real(number);
}

static json_t *counters(const struct runtime *runtime)
{
	json_t *list = json_array();
	array_each (counter, &runtime->counters)
		if (counter->name && !counter->is_own)
			json_array_append_new(
			    list,
			    json_pack("{s:s, s:s, s:o, s:o}", "section", counter->section, "name", counter->name, "last",
			              counter->last.text
			                  ? json_string(counter->last.text)
			                  : number_or_null(counter, counter_number(counter, counter->last.bits)),
			              "highest", number_or_null(counter, counter->highest)));
	return list;
}

json_t *json_of_runtime(const struct runtime *runtime, unsigned sections)
{
	static json_t *(*const make[SECTION_COUNT])(const struct runtime *) = {
	    allocations, calls, locks, exceptions, collections, heapshots, metadata, counters};
	json_t *object = json_object();
	for (unsigned i = 0; i < SECTION_COUNT; i++)
		if (sections >> i & 1)
			json_object_set_new(object, section_names[i], make[i](runtime));
	return object;
}
