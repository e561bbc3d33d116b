#include "base/text.h"
#include "report/runtime/gathering.h"

static const char *section_name(const struct runtime_event *event)
{
	enum { FIRST_BIT = 8 };
	static const char *const names[] = {"Mono JIT",      "Mono GC",      "Mono Metadata", "Mono Generics",
	                                    "Mono Security", "Mono Runtime", "Mono System",   NULL,
	                                    "Mono Profiler", "Mono Interp"};
	for (size_t i = 0; i < COUNT_OF(names); i++)
		if (event->parent == UINT64_C(1) << (FIRST_BIT + i))
			return names[i] ? names[i] : event->detail;
	return "<unknown>";
}

void counters_describe(struct runtime *runtime, const struct runtime_event *event)
{
	struct counter *counter =
	    array_intern(&runtime->counters, &runtime->gathering->indexes, event->index, INDEX_COUNTER, {0});
	if (counter->name)
		return;
	runtime_set_text(runtime, &counter->section, section_name(event));
	runtime_set_text(runtime, &counter->name, event->text);
	counter->type = event->kind;
	counter->traits = event->size;
	counter->is_own = event->parent == SECTION_OF_PROFILER && text_starts_with(event->text, "sonde");
}

void counters_take_value(struct runtime *runtime, const struct runtime_event *event)
{
	uint32_t index =
	    (uint32_t)saturating_sub(map_get(&runtime->gathering->indexes, event->index, INDEX_COUNTER), 1);
	struct counter *counter = &runtime->counters.items[index];
	if (!index || event->kind != counter->type)
		return;
	counter->sum = event->parent ? event->size : counter->sum + event->size;
	if (!is_in_range(runtime, event->time))
		return;
	counter->last = (struct counter_value){saturating_sub(event->time, runtime->start), counter->sum,
	                                       counter->last.text, index};
	if (counter->type == COUNTER_INT32 || counter->type == COUNTER_UINT32)
		counter->last.bits =
		    counter->type == COUNTER_INT32 ? (uint64_t)(int32_t)counter->sum : (uint32_t)counter->sum;
	double number = counter_number(counter, counter->last.bits);
	counter->highest = counter->has_value && counter->highest > number ? counter->highest : number;
	counter->has_value = true;
	if (counter->type == COUNTER_STRING)
		runtime_set_text(runtime, &counter->last.text, event->text);
	if (!runtime->request.keeps_series)
		return;
	struct counter_value value = {counter->last.time, counter->last.bits, NULL, index};
	if (counter->last.text)
		runtime_set_text(runtime, &value.text, counter->last.text);
	array_push(&runtime->counter_series, value);
}

bool counter_is_time(const struct counter *counter)
{
	return counter->type == COUNTER_INTERVAL ||
	       (counter->type == COUNTER_INT64 && (counter->traits & UNIT_MASK) == UNIT_TIME);
}

bool counter_is_prominent(const struct counter *counter)
{
	static const char *const names[][2] = {
	    {"Process", "% Processor Time"},     {"Process", "Working Set"},
	    {"Process", "Thread Count"},         {".NET CLR Memory", "# Bytes in all Heaps"},
	    {".NET CLR Memory", "% Time in GC"},
	};
	for (size_t i = 0; i < COUNT_OF(names); i++)
		if (strcmp(counter->section, names[i][0]) == 0 && strcmp(counter->name, names[i][1]) == 0)
			return counter->has_value;
	return false;
}

double counter_number(const struct counter *counter, uint64_t bits)
{
	double real;
	memcpy(&real, &bits, sizeof real);
	double number = counter->type == COUNTER_DOUBLE   ? real
	                : counter->type == COUNTER_UINT64 ? (double)bits
	                                                  : (double)(int64_t)bits;
	return !counter_is_time(counter) ? number
	                                 : number * (counter->type == COUNTER_INTERVAL ? 1000 : NS_PER_TIME_UNIT);
}
