// Starts the agent after exec and after fork, and follows libraries as they come and go.
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/auxv.h>
#include <unistd.h>

#include "base/cpu/raw_syscall.h"
#include "base/random.h"
#include "runtime-hooks/agent/preload/preload.h"

struct preload preload;
static THREAD_LOCAL uint64_t fork_token;
static _Atomic int forking, reporting; // threads

bool preload_owns_process(void)
{
	return preload.is_sandboxed || raw_syscall(SYS_getpid) == preload.pid;
}

static int agent_signal(void)
{
	return clock_uses_sigtrap((enum clock_source)preload.link[LINK_CLOCK]) ? SIGTRAP
	                                                                       : libc_signal_of_cancellation();
}

static bool start_agent(struct channel *channel)
{
	// The pid means another process in another pid namespace.
	int collector = (int)preload.link[LINK_COLLECTOR_PID];
	struct agent_settings settings = {.clock = (enum clock_source)preload.link[LINK_CLOCK],
	                                  .signal = agent_signal(),
	                                  .period = preload.link[LINK_PERIOD],
	                                  .switch_cost = preload.link[LINK_SWITCH_COST],
	                                  .max_frames = preload.link[LINK_MAX_FRAMES],
	                                  .max_samples = preload.link[LINK_MAX_SAMPLES],
	                                  .collector_pid =
	                                      raw_syscall(SYS_kill, collector, 0) == -ESRCH ? 0 : collector,
	                                  .events = preload.events.group,
	                                  .is_wall_clock = preload.link[LINK_IS_WALL_CLOCK],
	                                  .heap_interval = preload.link[LINK_HEAP_INTERVAL]};
	if (!channel || !agent_start(channel, &settings))
		return false;
	agent_wake_collector_by(link_wake);
	if (preload.link[LINK_AVOIDS_PERF])
		agent_avoid_perf();
	return true;
}

// Bounded, since the other side may be this very thread, interrupted by a handler.
static void wait_for_none(_Atomic int *count)
{
	enum { NAP = 50 * MICROSECOND, MOST_NAPS = 2000 };
	for (int naps = 0; *count > 0 && naps < MOST_NAPS; naps++)
		raw_syscall(SYS_nanosleep, &(struct timespec){.tv_nsec = NAP}, NULL);
}

// A report holds the loader's lock, which a child forked meanwhile would find held for ever. So the two take
// turns. `starting` is an address in a library that is about to run its constructors, or NULL.
static void follow_modules(void *starting)
{
	if (!agent_is_running())
		return;
	actions_reclaim();
	reporting++;
	if (forking > 0) {
		reporting--;
		wait_for_none(&forking);
		reporting++;
	}
	agent_report_modules(&(struct module_observer){link_send_files, runtimes_note_library});
	if (starting)
		deep_binding_redirect(starting);
	if (starting && &heap_hooks)
		heap_hooks.redirect_library(starting);
	reporting--;
}

void preload_report_modules(void)
{
	follow_modules(NULL);
}

static void begin_first_thread(struct stack_bounds stack)
{
	agent_begin_thread(stack, NULL);
	if (&heap_hooks)
		heap_hooks.begin_process();
}

static void in_forking_parent(void)
{
	forking--;
}

static void before_fork(void)
{
	fork_token = 0;
	forking++;
	if (!agent_is_running())
		return;
	agent_finds_collector_stalled();
	wait_for_none(&reporting);
	uint64_t seed = raw_clock_read(CLOCK_MONOTONIC) ^ (uint64_t)raw_syscall(SYS_gettid) << 40;
	fork_token = random_next(&seed) | 1;
	agent_post(NOTICE_FORKING, 0, &(union notice){.fork.token = fork_token}, NULL);
}

static void in_forked_child(void)
{
	forking = reporting = 0;
	if (preload.is_sandboxed)
		return;
	preload.pid = (int)raw_syscall(SYS_getpid);
	agent_forget_parent();
	if (fork_token && start_agent(link_open_channel(fork_token, 0, NULL)))
		begin_first_thread(agent_thread_stack());
}

// A debugger would stop at every sample, and strace would print them all.
static bool is_traced(void)
{
	char status[512] = "";
	long file = raw_syscall(SYS_openat, AT_FDCWD, "/proc/self/status", O_RDONLY | O_CLOEXEC);
	raw_syscall(SYS_read, file, status, sizeof status - 1);
	raw_syscall(SYS_close, file);
	return strstr(status, "TracerPid:\t") && !strstr(status, "TracerPid:\t0");
}

// glibc's pthread_atfork would be linked into this library, along with a call that musl lacks.
static void watch_forks(void)
{
	if (libc_is_musl())
		((__typeof__(pthread_atfork) *)dlsym(RTLD_NEXT, "pthread_atfork"))(before_fork, in_forking_parent,
		                                                                   in_forked_child);
	else
		glibc_register_atfork(before_fork, in_forking_parent, in_forked_child, NULL);
}

// Why the agent must stay out of this process, or NULL.
static const char *find_refusal(void)
{
	if (IS_BUILT_FOR_MUSL && !libc_is_musl())
		return "a program without an agent passed it the agent for musl";
	return is_traced() ? "it ran under a debugger or tracer" : NULL;
}

static void start(void)
{
	// What follows is the agent's start-up, and not the program's.
	uint64_t cpu_time = raw_clock_read(CLOCK_THREAD_CPUTIME_ID);
	Dl_info self;
	next();
	if (!link_read_environment() || !dladdr(&preload, &self))
		return;
	preload.path = self.dli_fname;
	environment_take_over();
	preload.pid = (int)raw_syscall(SYS_getpid);
	// The ring engine takes musl's programs, also those to which a static one has passed the agent.
	if (libc_is_musl() && preload.link[LINK_HAS_RING])
		return;
	watch_forks();
	if (!start_agent(link_open_channel(0, cpu_time, find_refusal())))
		return;
	if (!preload.link[LINK_IS_STALLED])
		agent_assume_collector_runs();
	actions_take_over(agent_signal());
	masks_take_over();
	alternate_stack_install(alternate_stack_create());
	deep_binding_start();
	preload_report_modules();
	begin_first_thread(agent_main_stack());
}

void preload_start(void)
{
	static bool has_started;
	// Without an environment, libc itself has yet to start.
	if (has_started || !environ)
		return;
	has_started = true;
	int saved_errno = errno;
	start();
	errno = saved_errno;
}

// Every library's start-up code calls this if it exists, before its constructors. That tells of dlopen without
// wrapping it, which would change whose RUNPATH applies, and starts the agent before any constructor has run.
WRAPPER(void, __gmon_start__, void)
{
	preload_start();
	follow_modules(__builtin_return_address(0));
}

WRAPPER(int, dlclose, void *library)
{
	preload_report_modules();
	int result = next()->dlclose(library);
	preload_report_modules();
	return result;
}

// For an ASan build whose exec no wrapper saw.
WRAPPER(const char *, __asan_default_options, void)
{
	return ASAN_BEHIND_PRELOAD;
}

// Here the wrappers see every small alternate stack for themselves.
static void keep_out_of_handler(UNUSED int signal)
{
}

EXPORT const struct notifier *sonde_private_join(const char *version)
{
	static struct notifier notifier = {
	    AGENT_NOTIFIER_ENTRIES,
	    .modules_changed = preload_report_modules,
	    .keep_out_of_handler = keep_out_of_handler,
	    .code_moved = agent_notify_code_moved,
	    .code_unloaded = agent_notify_code_unloaded,
	};
	notifier.objects = &heap_hooks ? &heap_hooks.objects : NULL;
	return preload.signal && strcmp(version, SONDE_VERSION) == 0 ? &notifier : NULL;
}

// The kernel puts their count, the arguments and a null pointer just below the environment. Gives none if an
// earlier constructor has moved that.
static char **find_arguments(void)
{
	static char *none[1];
	if ((void *)environ < __builtin_frame_address(0) || (uintptr_t)environ > getauxval(AT_RANDOM))
		return none;
	char **first = environ - 1;
	while ((uintptr_t)first[-1] != (uintptr_t)(environ - 1 - first))
		first--;
	return first;
}

// glibc passes main's arguments to constructors, and musl nothing.
__attribute__((constructor)) static void construct(UNUSED int count, char **arguments)
{
	int saved_errno = errno;
	if (libc_is_musl())
		arguments = find_arguments();
	preload_start();
	agent_notify_command(arguments);
	runtimes_start(arguments);
	errno = saved_errno;
}
