#include "pmu/events/generic_events.h"

#include <string.h>

#define MILLION UINT64_C(1000000)
#define HARDWARE(config) PERF_TYPE_HARDWARE, PERF_COUNT_HW_##config
#define SOFTWARE(config) PERF_TYPE_SOFTWARE, PERF_COUNT_SW_##config
#define CACHE(cache, operation, result) \
	PERF_TYPE_HW_CACHE, PERF_COUNT_HW_CACHE_##cache | PERF_COUNT_HW_CACHE_OP_##operation << 8 | \
	                        PERF_COUNT_HW_CACHE_RESULT_##result << 16
#define CACHE_PAIR(name, cache, operation, what) \
	{name "s", "", CACHE(cache, operation, ACCESS), 500 * MILLION, what}, \
	{ \
		name "-misses", "", CACHE(cache, operation, MISS), 10 * MILLION, what " that missed" \
	}

const struct generic_event generic_events[] = {
    {"cycles", "cpu-cycles", HARDWARE(CPU_CYCLES), 3000 * MILLION, "CPU cycles"},
    {"instructions", "instr", HARDWARE(INSTRUCTIONS), 3000 * MILLION, "instructions retired"},
    {"cache-references", "cacherefs", HARDWARE(CACHE_REFERENCES), 50 * MILLION,
     "accesses to the cache, usually the last level"},
    {"cache-misses", "cachemiss", HARDWARE(CACHE_MISSES), 5 * MILLION, "those accesses that missed"},
    {"branches", "branch-instructions", HARDWARE(BRANCH_INSTRUCTIONS), 500 * MILLION, "branches retired"},
    {"branch-misses", "branchmiss", HARDWARE(BRANCH_MISSES), 10 * MILLION, "branches that were mispredicted"},
    {"ref-cycles", "", HARDWARE(REF_CPU_CYCLES), 3000 * MILLION, "cycles at the CPU's nominal frequency"},
    {"bus-cycles", "", HARDWARE(BUS_CYCLES), 100 * MILLION, "cycles of the bus clock"},
    {"stalled-cycles-frontend", "idle-cycles-frontend", HARDWARE(STALLED_CYCLES_FRONTEND), 500 * MILLION,
     "cycles in which no instruction was issued"},
    {"stalled-cycles-backend", "idle-cycles-backend", HARDWARE(STALLED_CYCLES_BACKEND), 500 * MILLION,
     "cycles in which no instruction could be executed"},
    CACHE_PAIR("L1-dcache-load", L1D, READ, "loads from the first data cache"),
    CACHE_PAIR("L1-dcache-store", L1D, WRITE, "stores to the first data cache"),
    CACHE_PAIR("L1-icache-load", L1I, READ, "fetches from the first instruction cache"),
    CACHE_PAIR("LLC-load", LL, READ, "loads from the last cache"),
    CACHE_PAIR("LLC-store", LL, WRITE, "stores to the last cache"),
    CACHE_PAIR("dTLB-load", DTLB, READ, "address translations for loads"),
    CACHE_PAIR("dTLB-store", DTLB, WRITE, "address translations for stores"),
    CACHE_PAIR("iTLB-load", ITLB, READ, "address translations for instructions"),
    CACHE_PAIR("branch-load", BPU, READ, "lookups in the branch predictor"),
    CACHE_PAIR("node-load", NODE, READ, "loads from the local NUMA node"),
    CACHE_PAIR("node-store", NODE, WRITE, "stores to the local NUMA node"),
    {"task-clock", "", SOFTWARE(TASK_CLOCK), SECOND, "CPU time, in nanoseconds"},
    {"cpu-clock", "", SOFTWARE(CPU_CLOCK), SECOND, "the same, by a timer of each CPU"},
    {"page-faults", "faults", SOFTWARE(PAGE_FAULTS), 30000, "page faults"},
    {"minor-faults", "", SOFTWARE(PAGE_FAULTS_MIN), 30000, "page faults that needed no I/O"},
    {"major-faults", "", SOFTWARE(PAGE_FAULTS_MAJ), 1, "page faults that waited for I/O"},
    {"context-switches", "cs", SOFTWARE(CONTEXT_SWITCHES), 1, "times that a thread left its CPU"},
    {"cpu-migrations", "migrations", SOFTWARE(CPU_MIGRATIONS), 1, "times that a thread changed its CPU"},
    {"alignment-faults", "", SOFTWARE(ALIGNMENT_FAULTS), 1, "unaligned accesses that the kernel made good"},
    {"emulation-faults", "", SOFTWARE(EMULATION_FAULTS), 1, "instructions that the kernel emulated"},
    {0},
};

const struct generic_event *generic_event_named(const char *name)
{
	for (const struct generic_event *event = generic_events; event->name; event++)
		if (strcmp(event->name, name) == 0 || (*name && strcmp(event->alias, name) == 0))
			return event;
	return NULL;
}

const struct generic_event *generic_event_of(const struct event_code *code)
{
	for (const struct generic_event *event = generic_events; event->name; event++)
		if (event->type == code->type && event->config == code->config)
			return event;
	return NULL;
}
