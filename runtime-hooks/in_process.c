// libsonde.so: the agent and the collector together in the program, the collector on a thread of its own.
#include <errno.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/files.h"
#include "base/raw_syscall.h"
#include "pmu/probe.h"
#include "sampler/agent/agent.h"
#include "sampler/collector.h"

#define THREAD_SEARCH_INTERVAL (40 * MILLISECOND)
enum { PATIENCE_AT_EXIT_IN_SECONDS = 30 };

static struct {
	struct options options;
	struct collector_setup setup;
	struct clock_choice clock;
	char command[1024];
	struct error lack_of_event;
	char *output_name;
	struct channel *channel;
	struct sigaction displaced;
	pthread_t thread;
	sem_t ready, stop;
	bool has_own_descriptors;
	_Atomic int pid; // 0 once finished
	int failure;
} profile;

static void handle_signal(int signal, siginfo_t *info, void *context)
{
	if (agent_handle_signal(info, context) || profile.displaced.sa_handler == SIG_IGN)
		return;
	if (profile.displaced.sa_handler == SIG_DFL) {
		sigaction(signal, &profile.displaced, NULL);
		raise(signal);
	} else {
		profile.displaced.sa_sigaction(signal, info, context);
	}
}

// Then the collector can neither use up the program's descriptors nor lose its own to the program.
static bool take_own_descriptors(int kept)
{
	enum { UNSHARE = 1 << 1 };
	if (raw_syscall(SYS_close_range, kept + 1, ~0u, UNSHARE) == 0)
		return raw_syscall(SYS_close_range, 0, kept - 1, 0), true;
	if (unshare(CLONE_FILES))
		return false;
	for (int descriptor = getdtablesize() - 1; descriptor >= 0; descriptor--)
		if (descriptor != kept)
			close(descriptor);
	return true;
}

// Threads that the runtime does not announce, such as its GC workers and those of native libraries. One that is
// seen only once may be about to announce itself, or about to exit.
static void adopt_other_threads(struct map *seen_before)
{
	struct stat status;
	struct map tasks = {0}, strangers = {0};
	// The directory has a link for each thread, this one included, and two of its own.
	if (stat("/proc/self/task", &status) == 0 && status.st_nlink != agent_sweep_threads() + 3)
		list_threads(profile.setup.pid, gettid(), &tasks);
	map_each (task, &tasks) {
		if (agent_knows_thread((int)task->key))
			continue;
		if (map_get(seen_before, task->key, 0))
			agent_adopt_thread((int)task->key);
		map_put(&strangers, task->key, 0, 1);
	}
	map_free(&tasks);
	map_free(seen_before);
	*seen_before = strangers;
}

static void give_up_for_lack_of_memory(void)
{
	profile.failure = ENOMEM;
	agent_stop();
	sem_post(&profile.ready);
	pthread_exit(NULL);
}

static void *collect(UNUSED void *unused)
{
	prctl(PR_SET_NAME, "sonde collector");
	alloc_on_failure(give_up_for_lack_of_memory);
	profile.has_own_descriptors = take_own_descriptors(output_descriptor(profile.setup.output));
	struct collector *collector = collector_create(&profile.setup);
	collector_add_process(collector, &(struct process_start){.pid = profile.pid,
	                                                         .name = program_invocation_short_name,
	                                                         .time = clock_now(),
	                                                         .channel = profile.channel});
	if (*profile.lack_of_event.text)
		collector_note(collector, profile.lack_of_event.text);
	sem_post(&profile.ready);
	uint64_t next_search = clock_now() + THREAD_SEARCH_INTERVAL;
	struct map strangers = {0};
	struct timespec due;
	do {
		if (clock_now() >= next_search && profile.options.sample) {
			adopt_other_threads(&strangers);
			next_search = clock_now() + THREAD_SEARCH_INTERVAL;
		}
		due = ns_to_timespec(collector_step(collector));
	} while (!collector_failure(collector) && sem_clockwait(&profile.stop, CLOCK_MONOTONIC, &due));
	map_free(&strangers);
	profile.failure = collector_finish(collector, 0).failure;
	return NULL;
}

static void finish(void)
{
	// A forked child has no collector, and nothing to finish.
	int pid = getpid();
	if (!atomic_compare_exchange_strong(&profile.pid, &pid, 0))
		return;
	sem_post(&profile.stop);
	struct timespec deadline =
	    ns_to_timespec(clock_read(CLOCK_REALTIME) + PATIENCE_AT_EXIT_IN_SECONDS * SECOND);
	if (pthread_timedjoin_np(profile.thread, NULL, &deadline))
		say("'%s' is incomplete: nothing read it for %d seconds", profile.output_name,
		    PATIENCE_AT_EXIT_IN_SECONDS);
	else if (profile.failure)
		say("'%s' is incomplete: %s; what was written before that can be read", profile.output_name,
		    strerror(profile.failure));
	agent_stop();
}

static void report_modules(void)
{
	agent_report_modules(NULL);
}

static void keep_out_of_handler(int signal)
{
	struct sigaction action;
	if (sigaction(signal, NULL, &action) == 0 && (action.sa_flags & SA_ONSTACK)) {
		sigaddset(&action.sa_mask, agent_signal_for(profile.clock.source));
		sigaction(signal, &action, NULL);
	}
}

static void settle_event(enum log_dialect dialect)
{
	struct error cause;
	options_settle_event(&profile.options, dialect, &cause);
	if (profile.options.mode == MODE_EVENT)
		return;
	fail(&profile.lack_of_event, "sampling CPU time instead: %s", cause.text);
	say("%s", profile.lack_of_event.text);
}

static bool start_agent(void)
{
	// Nothing here can keep the program from taking SIGTRAP for itself, as crash reporters do.
	profile.clock = probe_clock(profile.options.sample ? CLOCK_PERF_USER_SIGIO : CLOCK_TIMERS,
	                            options_period(&profile.options));
	bool has_events = profile.options.mode == MODE_EVENT;
	char *events = has_events ? sampling_describe(&profile.options.events) : NULL;
	profile.setup.engine = must_format("agent; %s", events ? events : profile.clock.description);
	free(events);
	profile.channel = raw_map(NULL, sizeof *profile.channel, PROT_READ | PROT_WRITE);
	struct agent_settings settings = {.clock = has_events ? CLOCK_PERF_USER_SIGIO : profile.clock.source,
	                                  .period = profile.options.sample ? options_period(&profile.options) : 0,
	                                  .switch_cost = profile.clock.switch_cost,
	                                  .max_frames = profile.options.max_frames,
	                                  .max_samples = profile.options.max_samples,
	                                  .events = profile.options.events.group};
	if (!profile.channel || !agent_start(profile.channel, &settings))
		return false;
	madvise(profile.channel, sizeof *profile.channel, MADV_NOHUGEPAGE);
	struct sigaction action = {.sa_sigaction = handle_signal, .sa_flags = SA_SIGINFO | SA_RESTART | SA_ONSTACK};
	// libc's own signals too: cancellation must not unwind out of a half-written sample.
	memset(&action.sa_mask, 0xff, sizeof action.sa_mask);
	sigaction(agent_signal_for(settings.clock), &action, &profile.displaced);
	report_modules();
	return true;
}

static bool start_collector(void)
{
	int descriptor = output_descriptor(profile.setup.output);
	sem_init(&profile.ready, 0, 0);
	sem_init(&profile.stop, 0, 0);
	// It must take none of the program's signals, and a failed write must raise none.
	sigset_t all, mask;
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &mask);
	int failure = pthread_create(&profile.thread, NULL, collect, NULL);
	pthread_sigmask(SIG_SETMASK, &mask, NULL);
	if (failure)
		return false;
	while (sem_wait(&profile.ready))
		;
	if (profile.has_own_descriptors)
		close(descriptor);
	return true;
}

static void warn(const char *line)
{
	say("%s", line);
}

EXPORT const struct notifier *sonde_private_start(const char *option_text, int *exit_status)
{
	static const struct notifier notifier = {
	    AGENT_NOTIFIER_ENTRIES,
	    .modules_changed = report_modules,
	    .keep_out_of_handler = keep_out_of_handler,
	    .finish = finish,
	};
	struct options *options = &profile.options;
	*options = options_parse(option_text, warn);
	*exit_status = options->help ? 0 : 1;
	if (options->help) {
		fputs(options_usage, stdout);
		return NULL;
	}
	struct error error;
	profile.output_name = options_output_name(options, getpid(), clock_read(CLOCK_REALTIME));
	struct output *output = options_open_output(profile.output_name, &error);
	if (!output) {
		say("Could not create log profiler output file '%s': %s; name another with output=",
		    profile.output_name, error.text);
		return NULL;
	}
	if (options->zip)
		output_enable_gzip(output);
	read_command_line(getpid(), profile.command, sizeof profile.command);
	profile.pid = getpid();
	profile.setup = (struct collector_setup){
	    .options = options,
	    .output = output,
	    .dialect = log_dialect_of(options->output ? options->output : "", DIALECT_MLPD),
	    .pid = profile.pid,
	    .command = profile.command,
	    .option_text = option_text,
	    .in_process = true,
	};
	if (options->mode == MODE_EVENT)
		settle_event(profile.setup.dialect);
	if (!start_agent() || !start_collector()) {
		agent_stop();
		say("not profiling: there is no memory or thread to spare; check ulimit -v and ulimit -u");
		profile.pid = 0;
	}
	if (!options->sample)
		agent_notify_note("sampling was not asked for; add the option `sample` or `sample-real`");
	atexit(finish);
	return &notifier;
}
