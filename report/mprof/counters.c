#include "base/text.h"
#include "report/mprof/mprof.h"

static void print_value(const struct mprof *mprof, const struct counter_value *value)
{
	const struct counter *counter = &mprof->runtime->counters.items[value->counter];
	if (counter->type == COUNTER_STRING)
		fprintf(mprof->out, " : %s\n", value->text);
	else if (counter_is_time(counter))
		fprintf(mprof->out, " : %0.3fms\n", counter_number(counter, value->bits) / MILLISECOND);
	else if (counter->type == COUNTER_DOUBLE)
		fprintf(mprof->out, " : %f\n", counter_number(counter, value->bits));
	else
		fprintf(mprof->out, counter->type == COUNTER_UINT64 ? " : %" PRIu64 "\n" : " : %" PRId64 "\n",
		        value->bits);
}

static void print_time(FILE *out, uint64_t time)
{
	uint64_t seconds = time / SECOND;
	fprintf(out, "%" PRIu64 ":%02" PRIu64 ":%02" PRIu64 ":%02" PRIu64 ".%03" PRIu64, seconds / 86400,
	        seconds / 3600 % 24, seconds / 60 % 60, seconds % 60, time / MILLISECOND % 1000);
}

// Ranks by the order in which the sections first came. `sections` is by name.
static uint64_t rank_of_section(struct map *sections, const struct counter *counter)
{
	struct text_key key = map_key_of_text(counter->section, 0);
	if (!map_get(sections, key.key, key.subkey))
		map_put(sections, key.key, key.subkey, UINT64_MAX - sections->count);
	return map_get(sections, key.key, key.subkey);
}

static bool is_main_counter(const struct counter *counter)
{
	static const char names[] =
	    "Methods from AOT|Methods JITted using mono JIT|Methods JITted using LLVM|"
	    "Total time spent JITting (sec)|User Time|System Time|Total Time|Working Set|Private Bytes|"
	    "Virtual Bytes|Page Faults|CPU Load Average - 1min|CPU Load Average - 5min|CPU Load Average - 15min";
	return counter->has_value && text_is_in_list(counter->name, names, '|');
}

static void print_by_time(const struct mprof *mprof)
{
	const struct runtime *runtime = mprof->runtime;
	const struct counter_value *values = runtime->counter_series.items;
	for (uint32_t first = 0, end = 0; first < runtime->counter_series.count; first = end) {
		struct map sections = {0};
		ranking_t ranking = {0};
		uint64_t section = 0;
		for (; end < runtime->counter_series.count &&
		       values[end].time / MILLISECOND == values[first].time / MILLISECOND;
		     end++)
			array_push(&ranking,
			           {rank_of_section(&sections, &runtime->counters.items[values[end].counter]), end});
		ranking_sort(&ranking);
		fputc('\t', mprof->out);
		print_time(mprof->out, values[first].time);
		fputs(":\n", mprof->out);
		array_each (rank, &ranking) {
			const struct counter *counter = &runtime->counters.items[values[rank->index].counter];
			if (section != rank->weight)
				fprintf(mprof->out, "\t\t%s:\n", counter->section);
			section = rank->weight;
			fprintf(mprof->out, "\t\t\t%-30s", counter->name);
			print_value(mprof, &values[rank->index]);
		}
		array_free(&ranking);
		map_free(&sections);
	}
}

static void print_description(FILE *out, const struct counter *counter)
{
	static const char *const types[] = {"Int",   "UInt",   "Word",   "Long",
	                                    "ULong", "Double", "String", "Time Interval"};
	static const char *const units[] = {"Raw", "Bytes", "Time", "Count", "Percentage"};
	uint64_t unit = (counter->traits & UNIT_MASK) / UNIT_BYTES,
	         variance = counter->traits & ~(uint64_t)UNIT_MASK;
	fprintf(out, "\t\t%s: [type: %s, unit: %s, variance: %s]\n", counter->name,
	        counter->type < COUNT_OF(types) ? types[counter->type] : "<unknown>",
	        unit < COUNT_OF(units) ? units[unit] : "<unknown>",
	        variance == VARIANCE_MONOTONIC  ? "Monotonic"
	        : variance == VARIANCE_CONSTANT ? "Constant"
	        : variance == VARIANCE_VARIABLE ? "Variable"
	                                        : "<unknown>");
}

// The last values of the main counters, or if verbose, every value of all.
static void print_by_section(const struct mprof *mprof)
{
	const struct runtime *runtime = mprof->runtime;
	struct map sections = {0};
	ranking_t ranking = {0}, values = counter_series_by_counter(runtime);
	uint64_t section = 0;
	for (uint32_t i = 1; i < runtime->counters.count; i++)
		array_push(&ranking, {rank_of_section(&sections, &runtime->counters.items[i]), i});
	ranking_sort(&ranking);
	array_each (rank, &ranking) {
		const struct counter *counter = &runtime->counters.items[rank->index];
		if (!mprof->is_verbose && !is_main_counter(counter))
			continue;
		if (section != rank->weight)
			fprintf(mprof->out, "\t%s:\n", counter->section);
		section = rank->weight;
		if (!mprof->is_verbose) {
			fprintf(mprof->out, "\t\t%-30s", counter->name);
			print_value(mprof, &counter->last);
			continue;
		}
		print_description(mprof->out, counter);
		size_t end = array_count_up_to(&values, rank->index);
		for (size_t i = array_count_up_to(&values, rank->index - 1); i < end; i++) {
			fputs("\t\t\t", mprof->out);
			print_time(mprof->out, runtime->counter_series.items[values.items[i].index].time);
			print_value(mprof, &runtime->counter_series.items[values.items[i].index]);
		}
	}
	array_free(&ranking);
	array_free(&values);
	map_free(&sections);
}

void mprof_counters(const struct mprof *mprof)
{
	fputs("\nCounters:\n", mprof->out);
	if (mprof->is_verbose && !mprof->sorts_counters_by_category)
		print_by_time(mprof);
	else
		print_by_section(mprof);
}
