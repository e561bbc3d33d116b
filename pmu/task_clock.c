// Runs in the signal handler.
#include "pmu/task_clock.h"

#include "base/cpu/raw_syscall.h"
#include "pmu/event_group.h"

int task_clock_open(enum clock_source source, int tid, uint64_t period, int signal, uint64_t cookie)
{
	bool sigtrap = clock_uses_sigtrap(source);
	struct perf_event_attr attributes = {
	    .type = PERF_TYPE_SOFTWARE,
	    .size = sizeof attributes,
	    .config = PERF_COUNT_SW_TASK_CLOCK,
	    .sample_period = period,
	    .disabled = 1,
	    .exclude_kernel = source != CLOCK_PERF_ALL,
	    .exclude_hv = 1,
	};
	if (sigtrap)
		event_set_sigtrap(&attributes, cookie);
	int event = (int)raw_syscall(SYS_perf_event_open, &attributes, tid, -1, -1, PERF_FLAG_FD_CLOEXEC);
	if (event < 0 || sigtrap)
		return event;
	int failure = event_signal_thread(event, tid, signal);
	if (!failure)
		return event;
	raw_syscall(SYS_close, event);
	return -failure;
}
