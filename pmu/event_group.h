// Events as the kernel knows them, and opening several so that they count together. Safe in a signal handler.
#pragma once

#include <linux/perf_event.h>

#include "base/common.h"

// Linux 5.13 brought sigtrap, and events for one kind of core.
#ifdef PERF_ATTR_SIZE_VER7
#define HEADERS_HAVE_SIGTRAP true
#else
#define HEADERS_HAVE_SIGTRAP false
#endif
#ifndef PERF_PMU_TYPE_SHIFT
#define PERF_PMU_TYPE_SHIFT 32
#endif

enum { MOST_GROUPED_EVENTS = 8, MOST_CORE_KINDS = 4 };

// Every field here and below is 64 bits wide, so that a group can travel to an agent as a list of numbers.
struct event_code {
	uint64_t type, config, config1, config2, breakpoint_type;
	uint64_t excludes_user, excludes_kernel, precise_level;
};

// A CPU with several kinds of core has a PMU for each, and an event counts only on the kind that it was opened
// for. Elsewhere there is one kind, whose `pmu_type` is 0.
struct core_kinds {
	uint64_t count, pmu_type[MOST_CORE_KINDS];
	uint64_t is_partial; // the machine has other kinds too
};

// The first event triggers the samples.
struct event_group {
	uint64_t count;
	uint64_t period;    // in events; 0 if the kernel adapts it to the frequency
	uint64_t frequency; // 0 with a period
	struct core_kinds kinds;
	struct event_code codes[MOST_GROUPED_EVENTS];
};

// How the counts of a group come, from read and in samples.
enum {
	GROUP_READ_FORMAT = PERF_FORMAT_GROUP | PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING
};

struct group_counts {
	uint64_t count;
	uint64_t enabled, running; // ns; they differ if the group had to share the PMU's counters
	uint64_t values[MOST_GROUPED_EVENTS];
};

bool event_code_uses_pmu(const struct event_code *code);

// Sets the fields that say which event it is.
void event_code_apply(const struct event_code *code, uint64_t pmu_type, struct perf_event_attr *attributes);

struct event_target {
	int tid, cpu; // as for perf_event_open
	size_t kind;
	bool is_cgroup; // then `tid` is a descriptor of its folder
};

// Opens the first event with these attributes and the others behind it, filling in one descriptor for each.
// Returns 0, or an errno with nothing left open.
int event_group_open(const struct event_group *group, const struct perf_event_attr *leader,
                     struct event_target target, int *descriptors);

// Makes a sampling event send SIGTRAP with the cookie, until an exec. Needs HEADERS_HAVE_SIGTRAP.
void event_set_sigtrap(struct perf_event_attr *attributes, uint64_t cookie);
// Makes a sampling event signal a thread by F_SETSIG. Returns 0 or an errno.
int event_signal_thread(int event, int tid, int signal);
