// The collector's process.
#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/bytes.h"
#include "cli/commands.h"
#include "cli/record/recording.h"
#include "pmu/probe.h"
#include "report/format.h"
#include "sampler/listener.h"

struct children {
	const struct recording *recording;
	int changes; // a signalfd
	bool has_stopped_supervisor, are_all_gone;
};

static struct progress *progress;

static void note_signal(int signal)
{
	progress->signalled[signal] = clock_now();
}

// Signals to the process group are meant for the program. Returns a descriptor that tells of changes in
// children.
static int take_signals(void)
{
	static const int left_alone[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGSYS, SIGCHLD};
	sigset_t caught, children;
	sigfillset(&caught);
	for (size_t i = 0; i < COUNT_OF(left_alone); i++)
		sigdelset(&caught, left_alone[i]);
	for (int number = 1; number < NSIG; number++)
		if (sigismember(&caught, number) == 1)
			sigaction(number, &(struct sigaction){.sa_handler = note_signal, .sa_flags = SA_RESTART}, NULL);
	// Caught, it would come again at each try to write to the terminal from the background.
	signal(SIGTTOU, SIG_IGN);
	sigemptyset(&children);
	sigaddset(&children, SIGCHLD);
	sigprocmask(SIG_SETMASK, &children, NULL);
	return signalfd(-1, &children, SFD_CLOEXEC | SFD_NONBLOCK);
}

// The shell watches the supervisor, which therefore stops and continues with the program.
static void mirror(struct children *children, bool is_stopped)
{
	if ((is_stopped || children->has_stopped_supervisor) && getppid() == children->recording->supervisor)
		kill(children->recording->supervisor, is_stopped ? SIGSTOP : SIGCONT);
	children->has_stopped_supervisor = is_stopped;
}

static void reap(struct children *children)
{
	struct signalfd_siginfo ignored;
	int pid, status;
	if (read(children->changes, &ignored, sizeof ignored) < 0 && errno != EAGAIN)
		return;
	while ((pid = waitpid(-1, &status, WNOHANG | WUNTRACED | WCONTINUED)) > 0) {
		if (pid != progress->program || progress->has_ended)
			continue;
		if (WIFEXITED(status) || WIFSIGNALED(status)) {
			progress->status = status;
			progress->has_ended = true;
		}
		mirror(children, WIFSTOPPED(status));
	}
	children->are_all_gone = pid < 0;
}

static bool is_over(const struct children *children)
{
	return progress->has_ended &&
	       (children->are_all_gone || !children->recording->waits_for_all || progress->is_impatient);
}

// As one would type it.
static char *quote_command(char *const *words)
{
	enum { LONGEST = 1000 };
	bytes_t text = {0};
	for (char *const *word = words; *word && text.count < LONGEST; word++) {
		bool is_plain = **word && !(*word)[strcspn(*word, " \t\n'\"\\$&|;<>()*?[]#~`")];
		const char *quote = is_plain ? "" : strchr(*word, '\'') ? "\"" : "'";
		char *piece = must_format("%s%s%.*s%s", word == words ? "" : " ", quote, LONGEST, *word, quote);
		bytes_append(&text, piece, strlen(piece));
		free(piece);
	}
	bytes_byte(&text, 0);
	return (char *)text.items;
}

static struct collector *create_collector(const struct recording *recording, struct output *output,
                                          const char *clock)
{
	// It keeps a descriptor for each process and file, and one or two for each thread that it watches.
	struct rlimit limit;
	if (getrlimit(RLIMIT_NOFILE, &limit) == 0)
		setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max});
	const struct options *options = &recording->options;
	char *command = quote_command(recording->command);
	char *option_text =
	    must_format("sonde:sample%s=%" PRIu64, options->mode == MODE_WALL ? "-real" : "", options->frequency);
	struct collector *collector = collector_create(
	    &(struct collector_setup){options, output, log_dialect_of(recording->log_name, DIALECT_SONDE),
	                              progress->program, command, clock, option_text, false});
	free(option_text);
	free(command);
	return collector;
}

static uint64_t cpu_time_of_children(void)
{
	struct rusage usage;
	if (getrusage(RUSAGE_CHILDREN, &usage))
		return 0;
	return (uint64_t)(usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) * SECOND +
	       (uint64_t)(usage.ru_utime.tv_usec + usage.ru_stime.tv_usec) * MICROSECOND;
}

static void tell_result(const char *log_name, const struct collector_result *result)
{
	if (result->failure) {
		say("'%s' is incomplete: %s; the program was not affected, and what was written can be read", log_name,
		    strerror(result->failure));
		return;
	}
	if (result->dropped)
		say("warning: %s samples were dropped because the collector fell behind; lower -F, or raise "
		    "--max-samples",
		    format_count(result->dropped).text);
	if (result->unsampled_processes)
		say("warning: %s process%s could not be sampled; the report says why",
		    format_count(result->unsampled_processes).text, result->unsampled_processes == 1 ? "" : "es");
	bool is_default = strcmp(log_name, DEFAULT_LOG) == 0;
	say("wrote %s sample%s to %s; see them with 'sonde report%s%s'", format_count(result->samples).text,
	    plural(result->samples), log_name, is_default ? "" : " ", is_default ? "" : log_name);
}

static void record(struct children *children, struct listener *listener, struct collector *collector)
{
	const struct recording *recording = children->recording;
	uint64_t end = recording->duration ? clock_now() + recording->duration : UINT64_MAX;
	listener_serve(listener, collector);
	collector_expect_process(collector, progress->program, recording->program);
	for (uint64_t due = 0; !is_over(children) && !collector_failure(collector) && progress->heartbeat < end;) {
		if (listener_wait(listener, min_u64(due, end), children->changes))
			reap(children);
		due = collector_step(collector);
		progress->heartbeat = clock_now();
	}
	// Takes in the last arrivals, and then the ends of their processes.
	for (int round = 0; round < 3; round++)
		listener_wait(listener, 0, -1);
	struct collector_result result = collector_finish(collector, cpu_time_of_children());
	tell_result(recording->log_name, &result);
}

int collect(struct recording *recording)
{
	progress = recording->progress;
	// Keeps `pkill sonde` from looking like a signal to the whole group.
	prctl(PR_SET_NAME, "collector");
	prctl(PR_SET_CHILD_SUBREAPER, 1);
	struct error error;
	struct log_file log;
	struct clock_choice clock = probe_clock(CLOCK_PERF_ALL, options_period(&recording->options));
	struct listener *listener = listener_open(&error);
	if (!listener)
		say("%s", error.text);
	if (!listener || !log_file_create(&log, recording->log_name))
		return EXIT_OWN_FAILURE;
	// With no task event left anywhere, the kernel takes milliseconds over the next one.
	int warm_event =
	    clock.source == CLOCK_TIMERS ? -1 : task_clock_open(clock.source, gettid(), SECOND, SIGPROF, 0);

	const struct options *options = &recording->options;
	char *link = listener_variable(listener, &(struct agent_settings){clock.source, options_period(options),
	                                                                  clock.switch_cost, options->max_frames,
	                                                                  options->max_samples, getpid()});
	int program, failure = launch(recording, link, &program);
	free(link);
	if (failure) {
		log_file_abandon(&log);
		return failure;
	}
	progress->heartbeat = clock_now();
	progress->program = program;
	log_file_commit(&log);
	release_inherited_descriptors();
	struct children children = {.recording = recording, .changes = take_signals()};
	record(&children, listener, create_collector(recording, log.output, clock.description));
	listener_close(listener);
	close(warm_event);
	for (reap(&children); !is_over(&children); reap(&children)) {
		poll(&(struct pollfd){children.changes, POLLIN, 0}, 1, 200);
		progress->heartbeat = clock_now();
	}
	return 0;
}
