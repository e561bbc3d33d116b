#include "pmu/events/counter.h"

#include <unistd.h>

struct counter counter_for(const struct event *event)
{
	struct counter counter = {.group = {.count = 1, .kinds = event->kinds, .codes = {event->code}}};
	counter.group.codes[0].precise_level = 0;
	return counter;
}

int counter_add_thread(struct counter *counter, int tid, bool from_exec)
{
	struct perf_event_attr attributes = {
	    .read_format = GROUP_READ_FORMAT, .disabled = from_exec, .inherit = 1, .enable_on_exec = from_exec};
	for (size_t kind = 0; kind < counter->group.kinds.count; kind++) {
		int descriptor;
		int failure =
		    event_group_open(&counter->group, &attributes, (struct event_target){tid, -1, kind}, &descriptor);
		if (failure) {
			for (; kind; kind--)
				close(counter->descriptors.items[--counter->descriptors.count]);
			return failure;
		}
		array_push(&counter->descriptors, descriptor);
	}
	return 0;
}

struct count counter_read(const struct counter *counter)
{
	uint64_t value = 0, enabled = 0, running = 0;
	array_each (descriptor, &counter->descriptors) {
		struct group_counts counts;
		if (read(*descriptor, &counts, sizeof counts) <= 0)
			continue;
		value += counts.values[0];
		enabled += counts.enabled;
		running += counts.running;
	}
	// The event of each kind of core is enabled all the time, and runs while the thread is on that kind.
	enabled /= counter->group.kinds.count;
	double share = running >= enabled ? 1 : (double)running / (double)enabled;
	return (struct count){running ? (double)value / share : 0, share};
}

void counter_close(struct counter *counter)
{
	array_each (descriptor, &counter->descriptors)
		close(*descriptor);
	array_free(&counter->descriptors);
}
