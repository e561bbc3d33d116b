#include "sampler/collector_state.h"

// Over less than this, the kernel's ticks would make nonsense of a rate.
#define SHORTEST_SPAN (50 * MILLISECOND)
enum { MOST_COUNTERS = 10000 };

// Returns false if there is no value yet.
static bool settle_value(struct logged_counter *counter, const struct counter_reading *reading, uint64_t now,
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

// The categories are logged as doubles, which mprof-report neither sums nor cuts to 32 bits.
static void take(struct counter_sink *sink, const struct counter_reading *reading)
{
	struct counters *counters = (struct counters *)sink;
	struct log *log = counters->collector->log;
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
	if (is_new)
		log_define(log, &event);
	double value;
	uint64_t bits = reading->text ? map_key_of_text(reading->text, 0).key : reading->bits;
	if (is_derived && !settle_value(counter, reading, counters->last_read, &value))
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

void counters_read(struct collector *collector)
{
	struct counters *counters = &collector->counters;
	counters->sink.take = take;
	counters->collector = collector;
	counters->last_read = clock_now();
	if (collector->read_runtime_counters)
		collector->read_runtime_counters(&counters->sink);
	counters_read_system(counters);
	collector->logged_since_flush++;
}

void counters_free(struct counters *counters)
{
	array_free(&counters->logged);
	map_free(&counters->index);
}
