// Runs in the signal handler.
#include "pmu/event_group.h"

#include <fcntl.h>

#include "base/cpu/raw_syscall.h"

bool event_code_uses_pmu(const struct event_code *code)
{
	return code->type != PERF_TYPE_SOFTWARE && code->type != PERF_TYPE_TRACEPOINT &&
	       code->type != PERF_TYPE_BREAKPOINT;
}

void event_code_apply(const struct event_code *code, uint64_t pmu_type, struct perf_event_attr *attributes)
{
	attributes->size = sizeof *attributes;
	attributes->type = (uint32_t)(code->type == PERF_TYPE_RAW && pmu_type ? pmu_type : code->type);
	attributes->config = code->config;
	if (code->type == PERF_TYPE_HARDWARE || code->type == PERF_TYPE_HW_CACHE)
		attributes->config |= pmu_type << PERF_PMU_TYPE_SHIFT;
	attributes->config1 = code->config1;
	attributes->config2 = code->config2;
	attributes->bp_type = (uint32_t)code->breakpoint_type;
	attributes->exclude_user = code->excludes_user != 0;
	attributes->exclude_kernel = code->excludes_kernel != 0;
	attributes->exclude_hv = code->excludes_user || code->excludes_kernel;
	attributes->precise_ip = code->precise_level & 3;
}

int event_group_open(const struct event_group *group, const struct perf_event_attr *leader,
                     struct event_target target, int *descriptors)
{
	for (size_t i = 0; i < group->count; i++) {
		struct perf_event_attr attributes = {
		    .inherit = leader->inherit, .use_clockid = leader->use_clockid, .clockid = leader->clockid};
#ifdef PERF_ATTR_SIZE_VER7
		attributes.remove_on_exec = leader->remove_on_exec;
#endif
		if (!i)
			raw_copy(&attributes, leader, sizeof attributes);
		event_code_apply(&group->codes[i], group->kinds.pmu_type[target.kind], &attributes);
		descriptors[i] =
		    (int)raw_syscall(SYS_perf_event_open, &attributes, target.tid, target.cpu, i ? descriptors[0] : -1,
		                     PERF_FLAG_FD_CLOEXEC | (target.is_cgroup ? PERF_FLAG_PID_CGROUP : 0));
		if (descriptors[i] >= 0)
			continue;
		for (size_t opened = 0; opened < i; opened++)
			raw_syscall(SYS_close, descriptors[opened]);
		return -descriptors[i];
	}
	return 0;
}

void event_set_sigtrap(UNUSED struct perf_event_attr *attributes, UNUSED uint64_t cookie)
{
#ifdef PERF_ATTR_SIZE_VER7
	attributes->remove_on_exec = attributes->sigtrap = 1;
	attributes->sig_data = cookie;
#endif
}

int event_signal_thread(int event, int tid, int signal)
{
	struct f_owner_ex owner = {F_OWNER_TID, tid};
	long failure = raw_syscall(SYS_fcntl, event, F_SETOWN_EX, &owner);
	failure = failure ? failure : raw_syscall(SYS_fcntl, event, F_SETSIG, signal);
	failure = failure ? failure : raw_syscall(SYS_fcntl, event, F_SETFL, O_ASYNC);
	return (int)-failure;
}
