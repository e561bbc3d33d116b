// Tries what sonde needs, on its own process only, and changes nothing.
#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "base/cpu/raw_syscall.h"
#include "cli/commands.h"
#include "cli/common/arguments.h"
#include "cli/common/installation.h"
#include "cli/common/output.h"
#include "pmu/core_kinds.h"
#include "pmu/cpus.h"
#include "pmu/events/event.h"
#include "pmu/events/event_lists.h"
#include "pmu/privileges.h"
#include "pmu/probe.h"
#include "sampler/protocol/link.h"
#include "sampler/protocol/program_kind.h"
#include "unwind/symbols/kernel_symbols.h"

#define SYSCTL "sudo sysctl "
#define ALLOW_IN_CONTAINER \
	"start the container with --cap-add PERFMON, or a seccomp profile that allows perf_event_open"

static const char usage[] =
    "Usage: sonde doctor\n"
    "\n"
    "Says what will work for this user on this machine, and what would lift each limit.\n"
    "It changes nothing.\n";

// `remedy` is NULL if all is well, and "" if there is none.
PRINTF_LIKE(3) static void finding(const char *subject, const char *remedy, const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	printf("%-7s  %-15s ", remedy ? "limited" : "ok", subject);
	vprintf(format, arguments);
	va_end(arguments);
	printf(remedy && *remedy ? "\n%25sto lift it: %s\n" : "\n", "", remedy);
}

// Returns whether perf_event can be used.
static bool check_perf_event(void)
{
	struct event clock = {.code = {.type = PERF_TYPE_SOFTWARE, .config = PERF_COUNT_SW_TASK_CLOCK}};
	int refusal = event_try(&clock, EVENT_SAMPLED);
	int level = probe_paranoid_level();
	// Above 2, the kernels of Debian and Ubuntu ask for CAP_SYS_ADMIN, and CAP_PERFMON does not help.
	bool is_by_level = refusal && level > 2 && !has_machine_capability(CAP_SYS_ADMIN);
	bool has_filter = prctl(PR_GET_SECCOMP) > 0;
	bool is_by_filter = has_filter && refusal && !(is_by_level && refusal == EACCES);
	const char *lift_filter =
	    level > 2 ? "use a seccomp profile that allows perf_event_open" : ALLOW_IN_CONTAINER;
	if (is_by_level && (refusal == EACCES || is_by_filter))
		finding("perf_event", SYSCTL "kernel.perf_event_paranoid=1",
		        "perf_event_paranoid is %d: no events, no attaching for CPU time, no static programs", level);
	else if (refusal)
		finding(
		    "perf_event", has_filter ? lift_filter : "use a kernel with CONFIG_PERF_EVENTS",
		    "refused (%s) though perf_event_paranoid is %d: no events, no attaching for CPU time, no static "
		    "programs",
		    strerror(refusal), level);
	else if (clock.is_user_only)
		finding(
		    "perf_event", SYSCTL "kernel.perf_event_paranoid=1",
		    "perf_event_paranoid is %d: user code only, so no kernel frames, context switches or tracepoints",
		    level);
	else
		finding("perf_event", NULL, "user code and the kernel can be sampled (perf_event_paranoid is %d)",
		        level);
	finding("seccomp", is_by_filter ? lift_filter : NULL, "%s",
	        is_by_filter ? "a filter refuses perf_event_open"
	        : has_filter ? "there is a filter, but it is not in the way"
	                     : "no filter");
	return !refusal;
}

static void check_clock(void)
{
	uint64_t tick = raw_tick_interval(), rate = (SECOND + tick / 2) / tick;
	struct clock_choice clock = probe_clock(CLOCK_PERF_ALL, CLOCK_PERF_USER_SIGIO);
	finding("Sampling", NULL, "by CPU and wall-clock time, with %s", clock.description);
	if (clock.source == CLOCK_TIMERS && rate < 1000)
		finding("Tick rate", "allow perf_event, as above", "%lu Hz, which is then the most that can be sampled",
		        rate);
	else
		finding("Tick rate", NULL, "%lu Hz; it limits only the samples that CPU timers take", rate);
}

static void check_events(bool has_perf)
{
	static uint64_t watched;
	struct event event = {.code.type = PERF_TYPE_HARDWARE};
	struct core_kinds kinds = core_kinds_in(PMU_FOLDER);
	const char *as_above = "allow perf_event, as above", *model = native_events_model(),
	           *obstacle = tracepoints_obstacle();
	int refusal = event_try(&event, EVENT_SAMPLED);
	if (!kinds.count)
		finding("PMU",
		        "have the hypervisor pass one through (QEMU: -cpu host,pmu=on), or use a bare-metal machine",
		        "none: no cycles, instructions or cache misses");
	else if (refusal)
		finding("PMU", has_perf ? "" : as_above, "present, but it cannot sample cycles (%s)",
		        strerror(refusal));
	else
		finding("PMU", NULL, "hardware events work, at precise level %lu, on %lu kind%s of core",
		        event.code.precise_level, kinds.count, kinds.count == 1 ? "" : "s");
	if (kinds.count)
		finding("Native events",
		        model ? NULL : "sudo apt-get install libpfm4, or a newer one; raw codes work without", "%s",
		        model ? model : "libpfm4 is missing, or does not know this CPU");
	if (event_try(&(struct event){.code = event_watching((uintptr_t)&watched)}, EVENT_SAMPLED))
		finding("Breakpoints", has_perf ? "" : as_above,
		        "none, so the ring engine cannot complete stacks over 64 KB either");
	else
		finding("Breakpoints", NULL, "mem:ADDRESS events work");
	const char *remedy = obstacle ? strstr(obstacle, "; ") : NULL;
	finding("Tracepoints", remedy ? remedy + 2 : NULL, "%.*s", remedy ? (int)(remedy - obstacle) : INT_MAX,
	        remedy ? obstacle : "tracefs can be read");
}

static void check_ptrace_scope(void)
{
	int scope = yama_scope();
	if (scope < 0)
		finding("ptrace scope", NULL, "there is no Yama, so waits have stacks, also with -p");
	else if (scope == 0 || (scope < 3 && has_machine_capability(CAP_SYS_PTRACE)))
		finding("ptrace scope", NULL, "%d, so waits have stacks, also with -p", scope);
	else if (scope < 3 && has_capability(CAP_SYS_PTRACE))
		finding("ptrace scope", NULL, "%d, so waits have stacks, also with -p inside this user namespace",
		        scope);
	else
		finding("ptrace scope", scope < 3 ? SYSCTL "kernel.yama.ptrace_scope=0" : "set it lower, and reboot",
		        "%d: waits have no stacks%s", scope, scope == 1 ? " with -p" : "");
}

static void check_locked_memory(void)
{
	enum { ENOUGH_FOR_EACH_CPU = 2 << 20 };
	struct rlimit limit = {0};
	getrlimit(RLIMIT_MEMLOCK, &limit);
	cpus_t cpus = cpus_listed_in(PRESENT_CPUS_FILE);
	if (has_machine_capability(CAP_IPC_LOCK) || probe_paranoid_level() < 0 ||
	    limit.rlim_cur >= cpus.count * ENOUGH_FOR_EACH_CPU)
		finding("Locked memory", NULL, "enough for the ring engine's buffers");
	else
		finding("Locked memory",
		        geteuid() ? "sudo prlimit --memlock=unlimited --pid $$"
		                  : "start the container with --ulimit memlock=-1",
		        "%lu KB: the ring engine may drop samples", limit.rlim_cur / KIB);
	array_free(&cpus);
}

static void check_library(const char *subject, const char *file, const char *remedy, const char *purpose)
{
	char *path = installed_library(file);
	bool is_there = access(path, R_OK) == 0;
	finding(subject, is_there ? NULL : remedy, is_there ? "%s" : "%.0s%s is missing", purpose, path);
	free(path);
}

static void check_runtimes(void)
{
	static const struct {
		const char *program, *finding;
	} others[] = {
	    {"node", "JavaScript functions get names"},
	    {"python3", "Python functions get names and lines from 3.9 on"},
	    {"dotnet", "managed frames get names"},
	};
	char path[PATH_MAX];
	check_library("Agent", LINK_AGENT_FILE, "install sonde's bin and lib folders together", "installed");
	if (program_find("mono", path, sizeof path))
		check_library("Runtime mono", MONO_MODULE_FILE,
		              "sudo apt-get install libmono-2.0-dev, and build sonde again",
		              "managed frames get names");
	if (program_find("java", path, sizeof path))
		check_library("Runtime java", JVM_HOOK_FILE,
		              "sudo apt-get install default-jdk-headless, and build sonde again",
		              "Java methods get names");
	for (size_t i = 0; i < COUNT_OF(others); i++) {
		char subject[32];
		snprintf(subject, sizeof subject, "Runtime %s", others[i].program);
		if (program_find(others[i].program, path, sizeof path))
			finding(subject, NULL, "%s", others[i].finding);
	}
}

static void check_symbols(void)
{
	struct kernel_symbols symbols = {0};
	while (!symbols.sorted.count && !kernel_symbols_read(&symbols))
		;
	finding("Kernel symbols",
	        symbols.sorted.count ? NULL : SYSCTL "kernel.kptr_restrict=0 kernel.perf_event_paranoid=1", "%s",
	        symbols.sorted.count ? "kernel frames get names" : "their addresses are hidden from this user");
	kernel_symbols_free(&symbols);
	const char *servers = getenv("DEBUGINFOD_URLS");
	void *client = servers && *servers ? dlopen("libdebuginfod.so.1", RTLD_LAZY) : NULL;
	if (client)
		finding("Debug symbols", NULL, "read from disk, or fetched from the servers in DEBUGINFOD_URLS");
	else if (servers && *servers)
		finding("Debug symbols", "sudo apt-get install libdebuginfod1",
		        "DEBUGINFOD_URLS is set, but its client is missing");
	else if (access("/usr/lib/debug/.build-id", R_OK) == 0)
		finding("Debug symbols", NULL, "some debug packages are installed; DEBUGINFOD_URLS would fetch others");
	else
		finding("Debug symbols",
		        "sudo apt-get install libc6-dbg, or set DEBUGINFOD_URLS to your distribution's server",
		        "none for the system's libraries, whose inner functions are then MODULE+0xOFFSET");
}

int command_doctor(int count, char **values)
{
	static const struct option options[] = {{"help", no_argument, NULL, 'h'}, {0}};
	int option = arguments_next(&(struct arguments){count, values, ":h", options, usage});
	if (option == ARGUMENTS_END && optind < count)
		say("'sonde doctor' takes no arguments; leave out '%s'", values[optind]);
	if (option != ARGUMENTS_END || optind < count)
		return EXIT_ERROR;
	struct utsname system = {0};
	uname(&system);
	printf("sonde " SONDE_VERSION " on Linux %s, for user %u\n\n", system.release, geteuid());
	bool has_perf = check_perf_event();
	check_clock();
	check_events(has_perf);
	check_ptrace_scope();
	check_locked_memory();
	check_runtimes();
	check_symbols();
	return result_close(stdout, NULL);
}
