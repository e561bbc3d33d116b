// The runtime's own counters, and the categories of System.Diagnostics.PerformanceCounter. Reading the latter
// through that class would load System.dll and run code in the program, so they come from where Mono keeps
// them, and the many that it leaves at zero from its other counters and from events. docs/counters.md has the
// list.
#include <math.h>
#include <mono/utils/mono-counters.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/containers/array.h"
#include "base/system/files.h"
#include "base/system/maps.h"
#include "base/system/proc.h"
#include "runtime-hooks/mono/log/hooks.h"

// Where Mono's performance counters are in its shared area, which it promises never to rearrange.
enum shared {
	SHARED_METHODS = 0,
	SHARED_IL_BYTES = 4,
	SHARED_JIT_FAILURES = 12,
	SHARED_THROWN = 16,
	SHARED_FILTERS = 20,
	SHARED_FINALLYS = 24,
	SHARED_THROW_DEPTH = 28,
	SHARED_REQUESTS_QUEUED = 32,
	SHARED_REQUESTS = 36,
	SHARED_HANDLES = 96,
	SHARED_SYNC_BLOCKS = 140,
	SHARED_DOMAINS = 176,
	SHARED_TOTAL_DOMAINS = 180,
	SHARED_LOADER_BYTES = 196,
	SHARED_CONTENTIONS = 204,
	SHARED_QUEUE_LENGTH = 208,
	SHARED_QUEUE_TOTAL = 212,
	SHARED_POOL_THREADS = 264,
	SHARED_WORK_ITEMS = 272,
	SHARED_SIZE = 296,
};

struct shared_header {
	uint8_t of_area[16];
	int32_t size;
	uint16_t counters_start, counters_size;
};

// Asking Mono for an area that is mapped would replace it.
static const char *find_shared_counters(void)
{
	char name[32];
	const struct shared_header *header = NULL;
	struct maps maps;
	struct mapping mapping;
	snprintf(name, sizeof name, "/mono.%d", getpid());
	for (maps_open(&maps, 0); !header && maps_next(&maps, &mapping);) {
		const char *found = strstr(mapping.path, name);
		if (found && strchr(" ", found[strlen(name)]))
			header = (const void *)mapping.start;
	}
	bool is_unmapped = maps.file && !header;
	maps_close(&maps);
	if (is_unmapped)
		header = mono_shared_area();
	return header && header->counters_size == SHARED_SIZE ? (const char *)header + header->counters_start
	                                                      : NULL;
}

// One of the runtime's own counters, from which others are derived.
struct own_counter {
	const char *name;
	double value; // times are in ns
};

struct round {
	struct counter_sink *sink;
	const char *category, *shared;
	ARRAY(struct own_counter) own;
};

static mono_bool read_own(MonoCounter *counter, void *context)
{
	struct round *round = context;
	union {
		int32_t small;
		uint64_t bits;
		char text[256];
	} value = {.text = ""};
	struct counter_reading reading = {
	    .name = mono_counter_get_name(counter),
	    .traits = (uint32_t)(mono_counter_get_unit(counter) | mono_counter_get_variance(counter)),
	    .section = (uint32_t)mono_counter_get_section(counter),
	    .type = (enum counter_type)mono_counter_get_type(counter)};
	if (!reading.section || reading.type >= COUNTER_TYPE_COUNT ||
	    mono_counters_sample(counter, &value, sizeof value - 1) < 0)
		return true;
	reading.bits = reading.type == COUNTER_INT32 ? (uint64_t)value.small : value.bits;
	reading.text = reading.type == COUNTER_STRING ? value.text : NULL;
	round->sink->take(round->sink, &reading);
	double scale = (reading.traits & UNIT_MASK) == UNIT_TIME ? NS_PER_TIME_UNIT : 1;
	array_push(&round->own, {reading.name, (double)reading.bits * scale});
	return true;
}

static double own(const struct round *round, const char *name)
{
	double value = NAN;
	array_each (counter, &round->own)
		if (strcmp(counter->name, name) == 0)
			value = counter->value;
	return value;
}

static double shared(const struct round *round, enum shared offset)
{
	if (!round->shared)
		return NAN;
	const void *at = round->shared + offset;
	return offset == SHARED_WORK_ITEMS ? (double)*(const int64_t *)at : *(const uint32_t *)at;
}

static void report(const struct round *round, const char *name, enum counter_kind kind, uint32_t unit,
                   double value)
{
	if (name)
		counter_report(round->sink, round->category, name, isnan(value) ? COUNTER_UNAVAILABLE : kind, unit,
		               value);
}

// Either name may be NULL.
static void count(const struct round *round, const char *name, const char *name_of_rate, double value)
{
	report(round, name, COUNTER_PLAIN, UNIT_COUNT, value);
	report(round, name_of_rate, COUNTER_RATE, UNIT_COUNT, value);
}

static void size(const struct round *round, const char *name, const char *name_of_rate, double value)
{
	report(round, name, COUNTER_PLAIN, UNIT_BYTES, value);
	report(round, name_of_rate, COUNTER_RATE, UNIT_BYTES, value);
}

static void lack(const struct round *round, const char *const *names)
{
	for (; *names; names++)
		count(round, *names, NULL, NAN);
}

#define LACK(round, ...) lack(round, (const char *const[]){__VA_ARGS__, NULL})

static double tally_while(enum trace_switch needed, enum tally tally)
{
	return is_traced(needed) ? tally_sum(tally) : NAN;
}

static double kilobytes_in(const char *text, const char *key)
{
	const char *line = strstr(text, key);
	return line ? strtod(line + strlen(key), NULL) * 1024 : NAN;
}

static void read_memory(struct round *round)
{
	double nursery = own(round, "Valloc SGen nursery"), old = own(round, "Valloc SGen mark&sweep");
	double large = own(round, "Valloc SGen LOS"), heaps = nursery + old + large;
	double committed = heaps + own(round, "Valloc SGen internal");
	double cards = own(round, "Valloc SGen card table") + own(round, "Valloc SGen shadow card table");
	char text[256];
	read_small_file(text, sizeof text, "/proc/meminfo");
	round->category = "Mono Memory";
	count(round, "Allocated Objects", NULL, tally_while(TRACE_ALLOCATION, TALLY_OBJECTS));
	size(round, "Total Physical Memory", NULL, kilobytes_in(text, "MemTotal:"));
	size(round, "Available Physical Memory", NULL, kilobytes_in(text, "MemAvailable:"));
	round->category = ".NET CLR Memory";
	count(round, "# Gen 0 Collections", NULL, own(round, "Minor GC collections"));
	count(round, "# Gen 1 Collections", NULL, own(round, "Major GC collections"));
	size(round, "Gen 0 heap size", NULL, nursery);
	size(round, "Gen 1 heap size", NULL, old);
	size(round, "Large Object Heap size", NULL, large);
	size(round, "# Bytes in all Heaps", NULL, heaps);
	size(round, "# Total committed Bytes", NULL, committed);
	size(round, "# Total reserved Bytes", NULL, committed + cards);
	size(round, NULL, "Allocated Bytes/sec", tally_while(TRACE_ALLOCATION, TALLY_BYTES));
	report(round, "% Time in GC", COUNTER_TIME_SHARE, UNIT_PERCENTAGE,
	       own(round, "Minor GC time") + own(round, "Major GC time"));
	count(round, "Finalization Survivors", NULL, tally_while(TRACE_FINALIZATION, TALLY_FINALIZED));
	count(round, "# GC Handles", NULL, shared(round, SHARED_HANDLES));
	count(round, "# of Pinned Objects", NULL, own(round, "Number of pinned objects"));
	count(round, "# of Sink Blocks in use", NULL, shared(round, SHARED_SYNC_BLOCKS));
	LACK(round, "# Gen 2 Collections", "Gen 2 heap size", "Promoted Memory from Gen 0",
	     "Promoted Memory from Gen 1", "Gen 0 Promoted Bytes/Sec", "Gen 1 Promoted Bytes/Sec",
	     "Promoted Finalization-Memory from Gen 0", "# Induced GC");
}

static void read_execution(struct round *round)
{
	round->category = ".NET CLR JIT";
	size(round, "# of IL Bytes JITted", "IL Bytes Jitted/Sec", shared(round, SHARED_IL_BYTES));
	count(round, "# of IL Methods JITted", NULL, shared(round, SHARED_METHODS));
	report(round, "% Time in JIT", COUNTER_TIME_SHARE, UNIT_PERCENTAGE, own(round, "Total time spent JITting"));
	count(round, "Standard Jit Failures", NULL, shared(round, SHARED_JIT_FAILURES));
	round->category = ".NET CLR Exceptions";
	count(round, "# of Exceps Thrown", "# of Exceps Thrown/Sec", shared(round, SHARED_THROWN));
	count(round, NULL, "# of Filters/Sec", shared(round, SHARED_FILTERS));
	count(round, NULL, "# of Finallys/Sec", shared(round, SHARED_FINALLYS));
	count(round, NULL, "Throw to Catch Depth/Sec", shared(round, SHARED_THROW_DEPTH));
	round->category = ".NET CLR Loading";
	count(round, "Total Classes Loaded", "Rate of Classes Loaded", tally_sum(TALLY_CLASSES));
	// Mono does not say which classes go with an assembly.
	count(round, "Current Classes Loaded", NULL,
	      tally_sum(TALLY_ASSEMBLIES_UNLOADED) > 0 ? NAN : tally_sum(TALLY_CLASSES));
	count(round, "Current appdomains", NULL, shared(round, SHARED_DOMAINS));
	count(round, "Total Appdomains", "Rate of appdomains", shared(round, SHARED_TOTAL_DOMAINS));
	count(round, "Total appdomains unloaded", "Rate of appdomains unloaded", tally_sum(TALLY_DOMAINS_UNLOADED));
	count(round, "Current Assemblies", NULL,
	      tally_sum(TALLY_ASSEMBLIES) - tally_sum(TALLY_ASSEMBLIES_UNLOADED));
	count(round, "Total Assemblies", "Rate of Assemblies", tally_sum(TALLY_ASSEMBLIES));
	count(round, "Total # of Load Failures", "Rate of Load Failures", tally_sum(TALLY_LOAD_FAILURES));
	size(round, "Bytes in Loader Heap", NULL, shared(round, SHARED_LOADER_BYTES));
}

static void read_threads(struct round *round)
{
	double managed = tally_sum(TALLY_THREADS) - tally_sum(TALLY_THREADS_ENDED);
	round->category = ".NET CLR LocksAndThreads";
	// Mono counts a contention again whenever the thread retries, and its peak is a sum.
	count(round, "Total # of Contentions", "Contention Rate / sec",
	      is_traced(TRACE_MONITOR) ? tally_sum(TALLY_CONTENTIONS) : shared(round, SHARED_CONTENTIONS));
	count(round, "Current Queue Length", NULL, shared(round, SHARED_QUEUE_LENGTH));
	count(round, "Queue Length Peak", NULL, is_traced(TRACE_MONITOR) ? tally_most_waiters() : NAN);
	count(round, NULL, "Queue Length / sec", shared(round, SHARED_QUEUE_TOTAL));
	count(round, "# of current logical Threads", NULL, managed);
	// One is the collector's.
	count(round, "# of current physical Threads", NULL,
	      (double)saturating_sub(process_status_number(getpid(), "Threads:"), 1));
	count(round, "# of current recognized threads", NULL, managed);
	count(round, "# of total recognized threads", "rate of recognized threads / sec", tally_sum(TALLY_THREADS));
	round->category = "Mono Threadpool";
	count(round, "Work Items Added", "Work Items Added/Sec", shared(round, SHARED_WORK_ITEMS));
	count(round, "# of Threads", NULL, shared(round, SHARED_POOL_THREADS));
	LACK(round, "IO Work Items Added", "IO Work Items Added/Sec", "# of IO Threads");
}

static void read_services(struct round *round)
{
	round->category = ".NET CLR Remoting";
	count(round, "Contexts", NULL, tally_sum(TALLY_CONTEXTS) - tally_sum(TALLY_CONTEXTS_UNLOADED));
	LACK(round, "Remote Calls/sec", "Total Remote Calls", "Channels", "Context Proxies",
	     "Context-Bound Classes Loaded", "Context-Bound Objects Alloc / sec");
	round->category = ".NET CLR Interop";
	count(round, "# of Stubs", NULL, tally_sum(TALLY_INTEROP_STUBS));
	LACK(round, "# of CCWs", "# of marshalling");
	round->category = ".NET CLR Security";
	LACK(round, "Total Runtime Checks", "# Link Time Checks", "% Time in RT checks", "Stack Walk Depth");
	// System.Web counts these, so without a request there is no telling whether anything does.
	bool has_requests = shared(round, SHARED_REQUESTS) > 0;
	round->category = "ASP.NET";
	count(round, "Requests Queued", NULL, has_requests ? shared(round, SHARED_REQUESTS_QUEUED) : NAN);
	count(round, "Requests Total", "Requests/Sec", has_requests ? shared(round, SHARED_REQUESTS) : NAN);
}

void counters_read_all(struct counter_sink *sink)
{
	static const char *shared_counters;
	static bool has_looked;
	if (!has_looked)
		shared_counters = find_shared_counters();
	has_looked = true;
	struct round round = {sink, .shared = shared_counters};
	mono_counters_foreach(read_own, &round);
	read_memory(&round);
	read_execution(&round);
	read_threads(&round);
	read_services(&round);
	array_free(&round.own);
}
