// Starts a profile by an option string, and finishes it.
#include <errno.h>
#include <stdio.h>
#include <unistd.h>

#include "base/cpu/raw_syscall.h"
#include "base/system/proc.h"
#include "base/system/seccomp.h"
#include "base/text.h"
#include "runtime-hooks/in_process/own_profile.h"
#include "sampler/sources/runtime_events/tracing.h"
#include "writer/output/output_name.h"

enum { PATIENCE_AT_EXIT_IN_SECONDS = 30 };

struct own_profile profile = {.change_lock = PTHREAD_MUTEX_INITIALIZER};

// glibc's handler ignores a signal that glibc has not sent.
static void handle_signal(int signal, siginfo_t *info, void *context)
{
	if (!agent_handle_signal(info, context) && (profile.displaced.flags & SA_SIGINFO))
		((signal_handler *)(void *)profile.displaced.handler)(signal, info, context);
}

static void release(void)
{
	options_free(&profile.options);
	free((char *)profile.setup.engine);
	free((char *)profile.setup.option_text);
	free(profile.output_name);
	profile.setup = (struct collector_setup){0};
	profile.output_name = NULL;
}

static bool finish(struct error *error)
{
	// A forked child has no collector, and nothing to finish.
	int pid = getpid();
	if (!atomic_compare_exchange_strong(&profile.pid, &pid, 0))
		return true;
	profile.is_stuck = !collector_thread_stop(PATIENCE_AT_EXIT_IN_SECONDS);
	agent_stop();
	if (profile.is_stuck)
		return fail(error, "'%s' is incomplete: nothing read it for %d seconds", profile.output_name,
		            PATIENCE_AT_EXIT_IN_SECONDS);
	return !profile.failure || fail(error, "'%s' is incomplete: %s; what was written before that can be read",
	                                profile.output_name, strerror(profile.failure));
}

static void report_modules(void)
{
	agent_report_modules(NULL);
}

static void keep_out_of_handler(int signal)
{
	struct sigaction action;
	if (sigaction(signal, NULL, &action) == 0 && (action.sa_flags & SA_ONSTACK)) {
		action.sa_mask.__val[0] |= signal_bit(SIGNAL_OF_SETXID);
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

void profile_choose_clock(void)
{
	// Nothing here can keep the program from taking SIGTRAP for itself, as crash reporters do.
	enum clock_source best = profile.options.sample ? CLOCK_PERF_USER_SIGIO : CLOCK_TIMERS;
	profile.clock = probe_clock(best, best);
	raw_avoids_vm_calls = seccomp_kills_for_vm_calls();
	char *events = profile.options.mode == MODE_EVENT ? sampling_describe(&profile.options.events) : NULL;
	free((char *)profile.setup.engine);
	profile.setup.engine = profile.options.sample
	                           ? must_format("agent; %s", events ? events : profile.clock.description)
	                           : must_strdup(ENGINE_WITHOUT_SAMPLING);
	free(events);
}

void profile_install_handler(void)
{
	struct kernel_sigaction before = {0};
	raw_syscall(SYS_rt_sigaction, SIGNAL_OF_SETXID, NULL, &before, sizeof before.mask);
	if (before.handler != (void *)handle_signal) {
		profile.displaced = before;
		agent_install_handler(SIGNAL_OF_SETXID, handle_signal, SA_ONSTACK);
	}
	agent_guard_sigio();
}

static void in_forked_child(void)
{
	profile.pid = profile.pid_of_agent = 0;
	profile.is_stuck = false;
	profile.change_lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
	agent_forget_parent();
	tracing_forget_parent();
}

static bool start_agent(void)
{
	bool has_events = profile.options.mode == MODE_EVENT;
	profile_choose_clock();
	struct agent_settings settings = {.clock = has_events ? CLOCK_PERF_USER_SIGIO : profile.clock.source,
	                                  .signal = SIGNAL_OF_SETXID,
	                                  .period = profile.options.sample ? options_period(&profile.options) : 0,
	                                  .switch_cost = profile.clock.switch_cost,
	                                  .max_frames = profile.options.max_frames,
	                                  .max_samples = profile.options.max_samples,
	                                  .events = profile.options.events.group,
	                                  .is_wall_clock = profile.options.mode == MODE_WALL};
	if (profile.pid_of_agent == getpid())
		return agent_restart(&settings);
	if (!profile.channel)
		pthread_atfork(NULL, NULL, in_forked_child);
	profile.channel = raw_map(profile.channel, sizeof *profile.channel, PROT_READ | PROT_WRITE);
	if (!profile.channel || !agent_start(profile.channel, &settings))
		return false;
	profile.pid_of_agent = getpid();
	madvise(profile.channel, sizeof *profile.channel, MADV_NOHUGEPAGE);
	agent_report_modules_afresh();
	return true;
}

static void unload_code(const void *start, size_t size)
{
	agent_notify_code_unloaded(start, size);
	quick_table_invalidate();
}

static void move_code(uintptr_t from, uintptr_t to)
{
	agent_notify_code_moved(from, to);
	quick_table_invalidate();
}

static void take_offer(const struct runtime_services *services)
{
	profile.services = services;
}

static void read_runtime_counters(struct counter_sink *sink)
{
	const struct runtime_services *services = profile.services;
	if (services)
		services->read_counters(sink);
}

static struct sampling present_sampling(void)
{
	return (struct sampling){profile.options.sample, profile.options.mode, profile.options.frequency};
}

static bool change_sampling(struct sampling sampling)
{
	struct sampling present = present_sampling();
	if (!sampling.frequency || sampling.frequency > HIGHEST_FREQUENCY)
		return false;
	return (sampling.is_on == present.is_on && sampling.mode == present.mode &&
	        sampling.frequency == present.frequency) ||
	       collector_thread_change_sampling(sampling);
}

static const struct tracer tracer = {
    .define = agent_notify_definition,
    .event = queue_event,
    .enter = queue_enter,
    .leave = queue_leave,
    .heap_object = queue_heap_object,
    .change_world = queue_change_world,
    .settings = &profile.options.trace,
    .offer = take_offer,
    .sampling = present_sampling,
    .change_sampling = change_sampling,
};

static const struct notifier notifier = {
    AGENT_NOTIFIER_ENTRIES,
    .code_moved = move_code,
    .code_unloaded = unload_code,
    .modules_changed = report_modules,
    .keep_out_of_handler = keep_out_of_handler,
    .finish = finish,
    .tracer = &tracer,
};

static struct error first_complaint;

static void keep_complaint(const char *line)
{
	if (!*first_complaint.text)
		fail(&first_complaint, "%s", line);
}

// A program that starts a profile wants samples, unless it says nodefaults.
static void add_program_defaults(struct options *options, const struct start_request *request)
{
	bool has_items = strchr(profile.setup.option_text, ':')[1];
	options->sample |= options->trace.has_defaults || !has_items || request->frequency;
	if (request->frequency || !options->has_frequency)
		options->frequency = request->frequency ? request->frequency : options_default().frequency;
	if (request->output)
		replace_string(&options->output, request->output);
}

static bool read_options(struct start_request *request)
{
	const char *text = request->option_text;
	bool has_prefix =
	    request->is_from_mono || text_starts_with(text, "sonde:") || text_starts_with(text, "log:");
	profile.setup.option_text = must_format("%s%s", has_prefix ? "" : "sonde:", text);
	*first_complaint.text = 0;
	profile.options =
	    options_parse(profile.setup.option_text, request->is_from_mono ? say_line : keep_complaint);
	if (!request->is_from_mono)
		add_program_defaults(&profile.options, request);
	request->wanted_help = profile.options.help;
	if (request->wanted_help) {
		fputs(options_usage, stdout);
		return fail(&request->error, "the options ask for help, and for no profile");
	}
	if (request->frequency > HIGHEST_FREQUENCY)
		return fail(&request->error, "the frequency is too high; give one of up to %d", HIGHEST_FREQUENCY);
	return !*first_complaint.text || fail(&request->error, "%s", first_complaint.text);
}

static bool start(struct start_request *request)
{
	struct options *options = &profile.options;
	struct output *output =
	    read_options(request)
	        ? profile_open_output(request->is_from_mono ? MONO_DEFAULT_LOG : DEFAULT_LOG, &request->error)
	        : NULL;
	request->is_fatal = !output;
	if (!output)
		return false;
	read_command_line(getpid(), profile.command, sizeof profile.command);
	enum log_dialect usual = request->is_from_mono ? DIALECT_MLPD : DIALECT_SONDE;
	profile.setup = (struct collector_setup){
	    .options = options,
	    .output = output,
	    .dialect =
	        options->report ? DIALECT_MLPD : log_dialect_of(options->output ? options->output : "", usual),
	    .pid = getpid(),
	    .command = profile.command,
	    .option_text = profile.setup.option_text,
	    .in_process = true,
	    .starts_late = !request->is_from_mono,
	    .read_runtime_counters = read_runtime_counters,
	};
	profile.starts_paused = request->is_paused;
	*profile.lack_of_event.text = *profile.lack_of_port.text = 0;
	if (options->mode == MODE_EVENT)
		settle_event(profile.setup.dialect);
	if (!start_agent() || !collector_thread_start()) {
		agent_stop();
		output_close(output);
		return fail(&request->error,
		            "not profiling: there is no memory or thread to spare; check ulimit -v and ulimit -u");
	}
	profile.pid = getpid();
	queue_open(&options->trace,
	           &(struct queue_host){collector_thread_wake, agent_is_running, agent_thread_stack, agent_now});
	agent_notify_thread_began();
	request->is_fatal = *profile.lack_of_port.text;
	if (!request->is_fatal)
		return true;
	finish(&request->error);
	return fail(&request->error,
	            "Could not bind log profiler server socket on port %u: %s; choose another with port=",
	            (unsigned)options->port, profile.lack_of_port.text);
}

// What the last profile left is freed only now, since a runtime's hooks may read its settings to the very end.
EXPORT const struct notifier *sonde_private_start(struct start_request *request)
{
	if (profile.is_stuck) {
		fail(&request->error, "the last profile's output is still blocked, so there can be no other");
		return NULL;
	}
	release();
	return start(request) ? &notifier : NULL;
}
