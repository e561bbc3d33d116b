// From the name of an event to something that this user can count on this machine.
#pragma once

#include <linux/hw_breakpoint.h>

#include "base/containers/array.h"
#include "base/error.h"
#include "pmu/event_group.h"

enum { LONGEST_EVENT_NAME = 159 };

struct event {
	char name[LONGEST_EVENT_NAME + 1]; // as typed
	char plain_name[LONGEST_EVENT_NAME +
	                sizeof ":u"]; // the same, or for a generic event its usual name, with :u or :k
	struct event_code code;
	struct core_kinds kinds;   // those that have it, once it was tried
	bool has_chosen_precision; // sonde raised the precise level, and may lower it again
	bool has_levels;           // the name says whether user code and the kernel count
	bool is_user_only;         // the kernel's share had to be left out
};

typedef ARRAY(struct event) events_t;

// Whether it counts nanoseconds.
static inline bool event_is_clock(const struct event_code *code)
{
	return code->type == PERF_TYPE_SOFTWARE && code->config <= PERF_COUNT_SW_TASK_CLOCK;
}

// Whether it never happens in user code.
static inline bool event_needs_kernel(const struct event_code *code)
{
	return code->type == PERF_TYPE_TRACEPOINT ||
	       (code->type == PERF_TYPE_SOFTWARE &&
	        (code->config == PERF_COUNT_SW_CONTEXT_SWITCHES || code->config == PERF_COUNT_SW_CPU_MIGRATIONS));
}

// Writes by user code to a word.
static inline struct event_code event_watching(uint64_t address)
{
	return (struct event_code){.type = PERF_TYPE_BREAKPOINT,
	                           .config1 = address,
	                           .config2 = sizeof(void *),
	                           .breakpoint_type = HW_BREAKPOINT_W,
	                           .excludes_kernel = true};
}

// event_names.c. Appends the events of a list with commas, whether or not they can be had.
bool events_parse(const char *list, events_t *events, struct error *error);

enum event_use { EVENT_COUNTED, EVENT_SAMPLED };

// event_access.c. Tries the event, and settles whether the kernel counts, on which kinds of core, and how
// precise samples are. Returns 0 or an errno.
int event_try(struct event *event, enum event_use use);
// The same, with an error that says whose limit it is and what would work instead.
bool event_check(struct event *event, enum event_use use, struct error *error);
// The part of that error after the event's name.
struct error event_explain_refusal(const struct event *event, int refusal);
// Opens a group on this thread for each of its kinds of core, and closes it. Returns 0 or an errno.
int event_group_try(const struct event_group *group, enum event_use use);
// The name of an event that works and comes closest in meaning, or NULL if none works.
const char *event_nearest_working(const struct event_code *code);

// Why events could not be opened on another process, given that they can on this one. Returns false.
bool event_target_fail(int failure, struct error *error);

// sampling.c
struct sampling_wish {
	uint64_t period; // 0 if none was asked for
	uint64_t frequency;
	bool has_frequency; // it was asked for, and is not just the default
	bool needs_period;  // the log cannot weigh samples
	bool avoids_kernel; // the signal for an overflow there would interrupt a system call
};

struct sampled_events {
	struct event list[MOST_GROUPED_EVENTS];
	struct event_group group; // its count is the list's
	uint64_t unit;            // how many events a folded count or an .mlpd hit stands for
};

// Checks each event, and that they can be counted together.
bool sampling_plan(const struct event *events, size_t count, const struct sampling_wish *wish,
                   struct sampled_events *plan, struct error *error);
// The plan's group, precise only if the user asked for that: the ring engine's precise samples have no callers.
struct event_group sampling_group_for_ring(const struct sampled_events *plan);
// How often samples are taken and what is left out, for the quality summary. The caller frees it.
char *sampling_describe(const struct sampled_events *plan);
