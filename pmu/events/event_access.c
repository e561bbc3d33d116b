// Whether this user can have an event on this machine, and if not, whose limit that is.
#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "base/system/seccomp.h"
#include "pmu/core_kinds.h"
#include "pmu/events/event.h"
#include "pmu/events/generic_events.h"
#include "pmu/probe.h"

static int try_on_kind(const struct event_group *group, size_t kind, enum event_use use)
{
	int descriptors[MOST_GROUPED_EVENTS];
	struct perf_event_attr attributes = {.disabled = 1, .sample_period = use == EVENT_SAMPLED ? SECOND : 0};
	int failure = event_group_open(group, &attributes, (struct event_target){0, -1, kind}, descriptors);
	for (size_t i = 0; i < group->count && !failure; i++)
		close(descriptors[i]);
	return failure;
}

int event_group_try(const struct event_group *group, enum event_use use)
{
	int failure = 0;
	for (size_t kind = 0; kind < group->kinds.count && !failure; kind++)
		failure = try_on_kind(group, kind, use);
	return failure;
}

static bool is_unsupported(int failure)
{
	return failure == ENOENT || failure == EINVAL || failure == EOPNOTSUPP;
}

// Returns 0 if any kind of core has the event, or else an errno.
static int find_kinds(struct event *event, enum event_use use)
{
	struct event_group group = {
	    .count = 1, .kinds = core_kinds_for(&event->code, core_kinds_in(PMU_FOLDER)), .codes = {event->code}};
	int failure = 0;
	event->kinds = (struct core_kinds){.is_partial = group.kinds.is_partial};
	for (size_t kind = 0; kind < group.kinds.count; kind++) {
		failure = try_on_kind(&group, kind, use);
		if (!failure)
			event->kinds.pmu_type[event->kinds.count++] = group.kinds.pmu_type[kind];
		else if (is_unsupported(failure))
			event->kinds.is_partial = true;
		else
			return failure;
	}
	return event->kinds.count ? 0 : failure;
}

static void choose_precision(struct event *event)
{
	struct event_group group = {.count = 1, .kinds = event->kinds, .codes = {event->code}};
	uint64_t *level = &group.codes[0].precise_level;
	for (*level = 3; *level && event_group_try(&group, EVENT_SAMPLED);)
		--*level;
	event->code.precise_level = *level;
	event->has_chosen_precision = true;
}

static bool is_denial(int failure)
{
	return failure == EACCES || failure == EPERM;
}

int event_try(struct event *event, enum event_use use)
{
	struct event_code *code = &event->code;
	if (seccomp_kills_for_perf_event())
		return EPERM;
	int failure = find_kinds(event, use);
	if (is_denial(failure) && !event->has_levels && !event_needs_kernel(code)) {
		code->excludes_kernel = event->is_user_only = true;
		failure = find_kinds(event, use);
	}
	if (!failure && use == EVENT_SAMPLED && !code->precise_level && event_code_uses_pmu(code))
		choose_precision(event);
	return failure;
}

struct error event_explain_refusal(const struct event *event, int refusal)
{
	struct error reason;
	const struct event_code *code = &event->code;
	struct event clock = {.code = {.type = PERF_TYPE_SOFTWARE, .config = PERF_COUNT_SW_TASK_CLOCK}};
	int level = probe_paranoid_level();
	bool has_no_perf = event_try(&clock, EVENT_COUNTED) != 0;
	if (has_no_perf && !(refusal == EACCES && level > 2))
		fail(&reason, "this machine's sandbox or kernel refuses perf_event_open (%s); see 'sonde doctor'",
		     strerror(refusal));
	else if (event_code_uses_pmu(code) && !core_kinds_in(PMU_FOLDER).count)
		fail(&reason, "this machine has no PMU, as is usual in a virtual one");
	else if (is_denial(refusal))
		fail(&reason,
		     "this user may not %s, since perf_event_paranoid is %d (use sudo, or 'sudo sysctl "
		     "kernel.perf_event_paranoid=%d')",
		     has_no_perf ? "use perf_event" : "count in the kernel", level, has_no_perf ? 2 : 1);
	else if (code->type == PERF_TYPE_BREAKPOINT)
		fail(&reason, "this machine cannot set such a breakpoint (%s); check the address", strerror(refusal));
	else if (code->precise_level)
		fail(&reason, "this machine does not have it at that precision; without :p, sonde takes the best");
	else
		fail(&reason, "this machine's CPU or kernel does not have it (%s)", strerror(refusal));
	return reason;
}

static bool works(const struct generic_event *generic)
{
	return event_try(&(struct event){.code = {.type = generic->type, .config = generic->config}},
	                 EVENT_SAMPLED) == 0;
}

const char *event_nearest_working(const struct event_code *code)
{
	const struct generic_event *wanted = generic_event_of(code);
	const char *name = wanted ? wanted->name : "";
	const char *candidates[] = {
	    strstr(name, "branch")  ? "branches"
	    : strstr(name, "-miss") ? "cache-misses"
	                            : "cycles",
	    event_code_uses_pmu(code) ? "cycles" : "task-clock",
	    strstr(name, "TLB") || strstr(name, "cache-miss") ? "page-faults" : "task-clock",
	};
	for (size_t i = !event_code_uses_pmu(code); i < COUNT_OF(candidates); i++)
		if (works(generic_event_named(candidates[i])))
			return candidates[i];
	return NULL;
}

bool event_check(struct event *event, enum event_use use, struct error *error)
{
	if (event->code.excludes_kernel && event_needs_kernel(&event->code))
		return fail(error, "'%s' would count nothing, since it happens only in the kernel; leave out the :u",
		            event->name);
	int refusal = event_try(event, use);
	if (!refusal)
		return true;
	struct error reason = event_explain_refusal(event, refusal);
	const char *working = event_nearest_working(&event->code);
	if (!working)
		return fail(error, "cannot count '%s': %s; plain 'sonde record' works without it", event->name,
		            reason.text);
	return fail(error, "cannot count '%s': %s; the nearest that works is '%s'", event->name, reason.text,
	            working);
}

bool event_target_fail(int failure, struct error *error)
{
	if (failure == ESRCH)
		return fail(error, "there is no such process, or it has ended; check the pid");
	if (is_denial(failure))
		return fail(error, "it is another user's, or has made itself undumpable; run sonde with sudo");
	if (failure == EMFILE)
		return fail(error, "it takes a descriptor for each thread, event and CPU; raise ulimit -Hn");
	return fail(error, "perf_event_open: %s; see 'sonde doctor'", strerror(failure));
}
