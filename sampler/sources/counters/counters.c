#include "sampler/sources/counters/counters.h"

// Over less than this, the kernel's ticks would make nonsense of a rate.
#define SHORTEST_SPAN (50 * MILLISECOND)
#define REPORTED_LOGGED_WITHIN (100 * MILLISECOND)
enum { MOST_COUNTERS = 10000 };

// Returns false if there is no value yet.
static bool derive_value(struct logged_counter *counter, const struct counter_reading *reading, uint64_t now,
                         double *value)
{
	uint64_t span = now - counter->total_time;
	*value = reading->value;
	if (reading->kind == COUNTER_PLAIN || reading->kind == COUNTER_UNAVAILABLE || span < SHORTEST_SPAN)
		return reading->kind == COUNTER_PLAIN;
	bool has_rate = counter->total_time && reading->value >= counter->total;
	*value = (reading->value - counter->total) / (double)span * (reading->kind == COUNTER_RATE ? SECOND : 100);
	counter->total = reading->value;
	counter->total_time = now;
	return has_rate;
}

// Derived counters are logged as doubles, because mprof-report sums integer ones or cuts them to 32 bits.
static void take(struct counter_sink *sink, const struct counter_reading *reading)
{
	struct counters *counters = (struct counters *)((char *)sink - offsetof(struct counters, sink));
	struct log *log = counters->source.collector->log;
	struct text_key key = map_key_of_text(
	    reading->name, reading->category ? map_key_of_text(reading->category, 0).key : reading->section);
	bool is_new = !map_get(&counters->index, key.key, key.subkey), is_derived = !reading->section;
	if (is_new && counters->logged.count == MOST_COUNTERS)
		return;
	struct logged_counter *counter =
	    array_intern(&counters->logged, &counters->index, key.key, key.subkey, {0});
	struct runtime_event event = {EVENT_COUNTER,
	                              (uint8_t)(is_derived ? COUNTER_DOUBLE : reading->type),
	                              .index = FIRST_COUNTER_INDEX + (uint64_t)(counter - counters->logged.items),
	                              .parent = reading->category ? SECTION_OF_USER : reading->section,
	                              .size = reading->traits,
	                              .text = reading->name,
	                              .detail = reading->category};
	if (!counter->is_defined)
		log_define(log, &event);
	counter->is_defined = true;
	double value;
	uint64_t bits = reading->text ? map_key_of_text(reading->text, 0).key : reading->bits;
	if (is_derived && !derive_value(counter, reading, counters->last_read, &value))
		return;
	if (is_derived)
		memcpy(&bits, &value, sizeof bits);
	if (counter->is_logged && counter->bits == bits)
		return;
	log_define(log, &(struct runtime_event){EVENT_COUNTER_VALUE, event.kind, .index = event.index, .size = bits,
	                                        .parent = counter->bits, .text = reading->text});
	counter->bits = bits;
	counter->is_logged = true;
}

static void take_reported(struct source *source, int pid, const struct counter_reading *reading)
{
	struct counters *counters = (struct counters *)source;
	struct collector *collector = source->collector;
	if (!reading->section || counters->reported.count >= MOST_COUNTERS)
		return;
	struct text_key key =
	    map_key_of_text(reading->name, map_key_of_text(reading->category, reading->section).key);
	int owner = (int)map_get(&counters->owners, key.key, key.subkey);
	bool has_other_owner = owner && owner != pid && collector_find_process(collector, owner);
	if (!has_other_owner && counters->owners.count < MOST_COUNTERS)
		map_put(&counters->owners, key.key, key.subkey, (uint64_t)pid);
	struct counter_reading copy = *reading;
	copy.name =
	    has_other_owner ? must_format("%.200s (pid %d)", reading->name, pid) : must_strndup(reading->name, 200);
	copy.category = *reading->category ? must_strndup(reading->category, 200) : NULL;
	copy.text = reading->type == COUNTER_STRING ? must_strndup(reading->text, 1000) : NULL;
	array_push(&counters->reported, copy);
	collector->flush_due = min_u64(collector->flush_due, collector->last_flush + REPORTED_LOGGED_WITHIN);
}

static void log_reported(struct counters *counters)
{
	array_each (reading, &counters->reported) {
		take(&counters->sink, reading);
		free((char *)reading->name);
		free((char *)reading->category);
		free((char *)reading->text);
		counters->source.collector->logged_since_flush++;
	}
	counters->reported.count = 0;
}

static bool is_due(const struct counters *counters, uint64_t now)
{
	const struct collector *collector = counters->source.collector;
	return (collector->trace_settings->switches & TRACE_COUNTER) && collector->processes.count &&
	       now - counters->last_read >= counter_interval(now - collector->start);
}

// A value gets the time of the flush before it, so each reading needs a flush.
static uint64_t ask_for_flush(struct source *source, uint64_t now)
{
	if (is_due((struct counters *)source, now))
		source->collector->flush_due = now;
	return UINT64_MAX;
}

static void after_flush(struct source *source, uint64_t now)
{
	struct counters *counters = (struct counters *)source;
	log_reported(counters);
	if (!is_due(counters, now))
		return;
	counters->last_read = clock_now();
	if (source->collector->setup.read_runtime_counters)
		source->collector->setup.read_runtime_counters(&counters->sink);
	counters_read_system(counters);
	source->collector->logged_since_flush++;
}

static void log_ending(struct source *source, bool is_last)
{
	if (is_last)
		((struct counters *)source)->last_read = 0;
}

static void log_began(struct source *source)
{
	struct counters *counters = (struct counters *)source;
	array_each (counter, &counters->logged)
		*counter = (struct logged_counter){.total = counter->total, .total_time = counter->total_time};
	counters->last_read = 0;
}

static void process_began(struct source *source, struct process *process, const struct process *before_exec)
{
	struct cpu_times *counted = process->of_source[source->slot] = must_new(struct cpu_times);
	if (before_exec)
		*counted = *(const struct cpu_times *)before_exec->of_source[source->slot];
}

static void process_ended(struct source *source, struct process *process)
{
	free(process->of_source[source->slot]);
}

static bool start(struct source *source)
{
	((struct counters *)source)->sink.take = take;
	return true;
}

static void finish(struct source *source, uint64_t now)
{
	struct counters *counters = (struct counters *)source;
	uint64_t totals[TOTAL_COUNT];
	collector_totals_of_log(source->collector, totals);
	if (counters->reported.count)
		log_flush(source->collector->log, now, totals);
	log_reported(counters);
	array_free(&counters->logged);
	array_free(&counters->reported);
	map_free(&counters->owners);
	map_free(&counters->index);
}

const struct source_operations counters_source = {sizeof(struct counters), start, .poll = ask_for_flush,
                                                  .finish = finish,
                                                  .on = {.process_began = process_began,
                                                         .process_ended = process_ended,
                                                         .take_counter = take_reported,
                                                         .after_flush = after_flush,
                                                         .log_ending = log_ending,
                                                         .log_began = log_began}};
