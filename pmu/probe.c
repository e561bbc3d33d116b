#include "pmu/probe.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/perf_event.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "base/containers/array.h"
#include "base/error.h"
#include "base/system/clock.h"
#include "base/system/files.h"
#include "base/system/seccomp.h"
#include "pmu/event_group.h"

static const struct {
	const char *name, *description;
} clocks[CLOCK_SOURCE_COUNT] = {
    [CLOCK_PERF_ALL] = {"perf", "perf_event clock by SIGTRAP"},
    [CLOCK_PERF_USER] = {"perf-user", "perf_event clock by SIGTRAP for user time, CPU timers for kernel time"},
    [CLOCK_PERF_USER_SIGIO] = {"perf-sigio", "perf_event clock for user time, CPU timers for kernel time"},
    [CLOCK_TIMERS] = {"timers", "CPU timers"},
};

// On older kernels, 6.1 among them, sigtrap interrupts system calls, and at first it killed a thread that had
// SIGTRAP blocked. Trying that out would be fatal, so this one feature goes by the version.
static bool sigtrap_is_harmless(void)
{
	struct utsname system;
	char *rest;
	if (uname(&system))
		return false;
	unsigned long major = strtoul(system.release, &rest, 10);
	return major > 6 || (major == 6 && *rest && strtoul(rest + 1, NULL, 10) >= 12);
}

// Returns 0 or an errno.
static int try_clock(enum clock_source source)
{
	int event = task_clock_open(source, gettid(), SECOND, SIGPROF, 0);
	if (event < 0)
		return -event;
	close(event);
	return 0;
}

int probe_paranoid_level(void)
{
	char level[16];
	read_small_file(level, sizeof level, "/proc/sys/kernel/perf_event_paranoid");
	return (int)strtol(level, NULL, 10);
}

// The kernel starts and cancels a timer whenever a thread with the clock comes on or off a CPU. That is next to
// free on bare metal, but a hypervisor may take many microseconds over it.
static uint64_t measure_switch_cost(void)
{
	// It costs nothing while another timer is due sooner. So this one is brief, the tries are spread over
	// several of its periods, and the median counts.
	enum { TRIES = 15, PERIOD = 100 * MICROSECOND, SPACING = PERIOD / 3 };
	uint64_t costs[TRIES];
	int event = task_clock_open(CLOCK_PERF_USER_SIGIO, gettid(), PERIOD, SIGURG, 0);
	if (event < 0)
		return 0;
	fcntl(event, F_SETFL, 0); // no signal, should it fire
	for (int i = 0; i < TRIES; i++) {
		uint64_t start = clock_now();
		ioctl(event, PERF_EVENT_IOC_ENABLE, 0);
		ioctl(event, PERF_EVENT_IOC_DISABLE, 0);
		costs[i] = clock_now() - start;
		while (clock_now() - start < SPACING)
			;
	}
	close(event);
	qsort(costs, TRIES, sizeof *costs, compare_keys);
	return costs[TRIES / 2];
}

static enum clock_source clock_asked_for(enum clock_source usual)
{
	const char *name = getenv("SONDE_CLOCK");
	if (!name || !*name)
		return usual;
	for (enum clock_source source = 0; source < CLOCK_SOURCE_COUNT; source++)
		if (strcmp(name, clocks[source].name) == 0)
			return source;
	say("ignoring SONDE_CLOCK=%s; use perf, perf-user, perf-sigio or timers", name);
	return usual;
}

struct clock_choice probe_clock(enum clock_source best, enum clock_source usual)
{
	struct clock_choice choice = {.source = (enum clock_source)max_u64(best, clock_asked_for(usual))};
	char why[96] = "as SONDE_CLOCK asks";
	if (clock_uses_sigtrap(choice.source) && !(HEADERS_HAVE_SIGTRAP && sigtrap_is_harmless())) {
		choice.source = CLOCK_PERF_USER_SIGIO;
		snprintf(why, sizeof why,
		         HEADERS_HAVE_SIGTRAP ? "the kernel is older than 6.12"
		                              : "sonde was built with headers older than Linux 5.13");
	}
	if (choice.source != CLOCK_TIMERS && seccomp_kills_for_perf_event()) {
		choice.source = CLOCK_TIMERS;
		snprintf(why, sizeof why, "a seccomp filter forbids perf_event_open");
	}
	for (int refusal; choice.source != CLOCK_TIMERS && (refusal = try_clock(choice.source)); choice.source++) {
		if (refusal == EACCES)
			snprintf(why, sizeof why, "perf_event_paranoid is %d", probe_paranoid_level());
		else
			snprintf(why, sizeof why, "perf_event_open: %s", strerror(refusal));
	}
	const char *insisted = getenv("SONDE_CLOCK");
	if (choice.source != CLOCK_TIMERS && !(insisted && *insisted))
		choice.switch_cost = measure_switch_cost();
	snprintf(choice.description, sizeof choice.description, choice.source == usual ? "%s" : "%s (%s)",
	         clocks[choice.source].description, why);
	return choice;
}
