// Starts a profile by an option string, and finishes it.
#include <dlfcn.h>
#include <errno.h>
#include <stdio.h>
#include <unistd.h>

#include "base/bytes.h"
#include "base/files.h"
#include "base/raw_syscall.h"
#include "base/text.h"
#include "runtime-hooks/library/library.h"
#include "sampler/trace/queue.h"
#include "writer/output_name.h"

#define REPORTER "sonde-mprof-report"
enum { PATIENCE_AT_EXIT_IN_SECONDS = 30 };

struct own_profile profile = {.change_lock = PTHREAD_MUTEX_INITIALIZER};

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

static void finish(void)
{
	// A forked child has no collector, and nothing to finish.
	int pid = getpid();
	if (!atomic_compare_exchange_strong(&profile.pid, &pid, 0))
		return;
	if (!collector_thread_stop(PATIENCE_AT_EXIT_IN_SECONDS))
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

void profile_choose_clock(void)
{
	// Nothing here can keep the program from taking SIGTRAP for itself, as crash reporters do.
	profile.clock = probe_clock(profile.options.sample ? CLOCK_PERF_USER_SIGIO : CLOCK_TIMERS,
	                            options_period(&profile.options));
	char *events = profile.options.mode == MODE_EVENT ? sampling_describe(&profile.options.events) : NULL;
	free((char *)profile.setup.engine);
	profile.setup.engine = profile.options.sample
	                           ? must_format("agent; %s", events ? events : profile.clock.description)
	                           : must_strdup(ENGINE_WITHOUT_SAMPLING);
	free(events);
}

static bool start_agent(void)
{
	bool has_events = profile.options.mode == MODE_EVENT;
	profile_choose_clock();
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

static void warn(const char *line)
{
	say("%s", line);
}

static void append_quoted(bytes_t *command, const char *word)
{
	bytes_byte(command, '\'');
	for (; *word; word++)
		bytes_append(command, *word == '\'' ? "'\\''" : word, *word == '\'' ? 4 : 1);
	bytes_byte(command, '\'');
}

// The pipe to the reporter that was installed with this library. Its text goes where `name` says, if anywhere.
static char *name_of_report(const char *name)
{
	Dl_info self;
	const char *library = dladdr(&profile, &self) ? self.dli_fname : "";
	char *beside = must_format("%.*s" SONDE_BIN_FROM_LIBRARIES "/" REPORTER,
	                           (int)(text_file_name(library) - library), library);
	bytes_t command = {0};
	bytes_byte(&command, '|');
	append_quoted(&command, access(beside, X_OK) ? REPORTER : beside);
	const char *rest = !name ? " -" : *name == '|' ? " - " : *name == '#' ? " - >>/dev/fd/" : " - --out=";
	bytes_append(&command, rest, strlen(rest));
	if (name && *name == '|')
		bytes_append(&command, name, strlen(name));
	else if (name)
		append_quoted(&command, name + (*name == '#'));
	bytes_byte(&command, 0);
	free(beside);
	return (char *)command.items;
}

static struct output *open_output(const struct options *options)
{
	struct error error;
	char *name = profile.output_name = output_name_resolve(options->output ? options->output : MONO_DEFAULT_LOG,
	                                                       getpid(), clock_read(CLOCK_REALTIME));
	bool is_file_of_report = options->report && options->output && *name != '|';
	struct output *output = !options->report || is_file_of_report ? output_name_open(name, &error) : NULL;
	if (options->report && (output || !is_file_of_report)) {
		char *pipe = name_of_report(options->output ? name : NULL);
		if (output)
			output_close(output);
		output = output_name_open(pipe, &error);
		free(pipe);
	}
	if (!output)
		say("Could not create log profiler output file '%s': %s; name another with output=", name, error.text);
	else if (options->zip)
		output_enable_gzip(output);
	if (options->report && !options->output)
		replace_string(&profile.output_name, "the report");
	return output;
}

static void unload_code(const void *start, size_t size)
{
	agent_notify_code_unloaded(start, size);
	quick_table_distrust();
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
    .thread_began = agent_notify_thread_began,
    .thread_named = agent_notify_thread_named,
    .code_loaded = agent_notify_code_loaded,
    .code_unloaded = unload_code,
    .methods_named = agent_notify_methods_named,
    .modules_changed = report_modules,
    .keep_out_of_handler = keep_out_of_handler,
    .note = agent_notify_note,
    .finish = finish,
    .tracer = &tracer,
};

EXPORT const struct notifier *sonde_private_start(const char *option_text, int *exit_status)
{
	struct options *options = &profile.options;
	*options = options_parse(option_text, warn);
	*exit_status = options->help ? 0 : 1;
	if (options->help)
		fputs(options_usage, stdout);
	struct output *output = options->help ? NULL : open_output(options);
	if (!output)
		return NULL;
	read_command_line(getpid(), profile.command, sizeof profile.command);
	profile.pid = getpid();
	profile.setup = (struct collector_setup){
	    .options = options,
	    .output = output,
	    .dialect = log_dialect_of(options->output && !options->report ? options->output : "", DIALECT_MLPD),
	    .pid = profile.pid,
	    .command = profile.command,
	    .option_text = must_strdup(option_text),
	    .in_process = true,
	    .read_runtime_counters = read_runtime_counters,
	};
	if (options->mode == MODE_EVENT)
		settle_event(profile.setup.dialect);
	if (start_agent() && collector_thread_start()) {
		queue_open(&options->trace, collector_thread_wake);
	} else {
		agent_stop();
		say("not profiling: there is no memory or thread to spare; check ulimit -v and ulimit -u");
		profile.pid = 0;
	}
	atexit(finish);
	if (!*profile.lack_of_port.text)
		return &notifier;
	say("Could not bind log profiler server socket on port %u: %s; choose another with port=",
	    (unsigned)options->port, profile.lack_of_port.text);
	return NULL;
}
