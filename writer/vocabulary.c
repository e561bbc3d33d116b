#include "writer/vocabulary.h"

#include "base/text.h"

bool is_marker_name(const char *name)
{
	return *name == '[' && text_ends_with(name, "]");
}

const char *const state_names[STATE_COUNT] = {"running", "runnable", "blocked"};

const char *const log_total_names[TOTAL_COUNT] = {
    [TOTAL_CPU_USED] = "sonde: CPU time used (ns)",
    [TOTAL_CPU_START_UP] = "sonde: CPU time before sampling began (ns)",
    [TOTAL_INTERRUPTS] = "sonde: samples delivered",
    [TOTAL_DROPPED_BY_LIMIT] = "sonde: samples dropped by maxsamples",
    [TOTAL_DROPPED_BUFFER_FULL] = "sonde: samples dropped, ring full",
    [TOTAL_DROPPED_UNFINISHED] = "sonde: samples dropped, unfinished",
    [TOTAL_NOTICES_LOST] = "sonde: notices lost",
    [TOTAL_STACKS_WHOLE] = "sonde: stacks whole",
    [TOTAL_STACKS_FRAME_LIMIT] = "sonde: stacks cut by maxframes",
    [TOTAL_STACKS_NO_RULE] = "sonde: stacks without an unwind rule",
    [TOTAL_STACKS_PAST_COPY] = "sonde: stacks larger than their copy",
    [TOTAL_STACKS_NO_FRAME_POINTER] = "sonde: stacks lacking a register",
    [TOTAL_THREADS_ON_TICK] = "sonde: threads sampled on the tick",
    [TOTAL_THREADS_UNSAMPLED] = "sonde: threads not sampled",
    [TOTAL_THREAD_TIME] = "sonde: thread time (ns)",
    [TOTAL_THROTTLES] = "sonde: times throttled",
    [TOTAL_EVENTS_COUNTED] = "sonde: events counted",
    [TOTAL_PMU_WANTED] = "sonde: time the PMU was wanted (ns)",
    [TOTAL_PMU_GRANTED] = "sonde: time the PMU was granted (ns)",
    [TOTAL_JIT_SKIPPED] = "sonde: junk in JIT files",
    [TOTAL_TIME_PAUSED] = "sonde: time paused (ns)",
    [TOTAL_CPU_PAUSED] = "sonde: CPU time while paused (ns)",
    [TOTAL_CPU_ON_TICK] = "sonde: CPU time sampled on the tick (ns)",
    [TOTAL_SCRIPT_STACKS] = "sonde: stacks that run scripts",
    [TOTAL_SCRIPT_STACKS_REJECTED] = "sonde: script stacks rejected",
    [TOTAL_SCRIPT_CALLS_DROPPED] = "sonde: script stacks without native calls",
    [TOTAL_HEAP_SAMPLES] = "sonde: heap samples",
};
