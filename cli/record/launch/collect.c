// The collector's process.
#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/system/clock.h"
#include "cli/record/recording.h"
#include "cli/record/status_line.h"
#include "sampler/sources/agent/listener.h"

struct children {
	struct recording *recording;
	const struct engine *engine;
	char *link_variable;
	int changes; // a signalfd
	uint64_t runs_left;
	bool has_stopped_supervisor, are_all_gone, is_between_runs;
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
	if (is_stopped)
		status_line_remove(false);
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
			children->is_between_runs = !status && children->runs_left;
			progress->has_ended = !children->is_between_runs;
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

static uint64_t cpu_time_of_children(void)
{
	struct rusage usage;
	if (getrusage(RUSAGE_CHILDREN, &usage))
		return 0;
	return (uint64_t)(usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) * SECOND +
	       (uint64_t)(usage.ru_utime.tv_usec + usage.ru_stime.tv_usec) * MICROSECOND;
}

// Later runs need what was inherited, too.
static int start_run(struct children *children)
{
	int program, failure = launch(children->recording, children->engine, children->link_variable, &program);
	if (failure)
		return failure;
	progress->heartbeat = clock_now();
	progress->program = program;
	if (!--children->runs_left)
		inherited_descriptors_release();
	return 0;
}

static void start_next_run(struct children *children, struct listener *listener, struct collector *collector)
{
	listener_pass_on(listener);
	collector_end_process(collector, progress->program);
	children->is_between_runs = false;
	if (progress->is_interrupted || progress->signalled[SIGINT]) {
		progress->has_ended = true;
		return;
	}
	collector_begin_run(collector);
	collector_set_paused(collector, children->recording->starts_paused);
	int failure = start_run(children);
	progress->status = W_EXITCODE(failure, 0);
	progress->has_ended = failure;
	if (!failure)
		collector_expect_process(collector, progress->program, children->recording->program);
}

static void record(struct children *children, struct listener *listener, struct collector *collector)
{
	enum { HAS_CHANGES = 1, HAS_COMMANDS = 2 };
	struct recording *recording = children->recording;
	uint64_t end = recording->duration ? clock_now() + recording->duration : UINT64_MAX;
	listener_serve(listener, collector);
	for (uint64_t due = 0; !is_over(children) && !collector_failure(collector) && progress->heartbeat < end;) {
		unsigned ready =
		    listener_wait(listener, min_u64(due, end), (int[]){children->changes, recording->control.fifo});
		// A script's command holds for the processes that it starts afterwards.
		if (ready & HAS_COMMANDS)
			control_serve(&recording->control, collector);
		listener_pass_on(listener);
		if (ready & HAS_CHANGES)
			reap(children);
		if (children->is_between_runs)
			start_next_run(children, listener, collector);
		due = recording_step(recording, collector);
		progress->heartbeat = clock_now();
		if (!children->has_stopped_supervisor)
			status_line_show(collector);
		progress->has_status_line = status_line_is_shown();
	}
	progress->has_status_line = false;
	// Takes in the last arrivals, and then the ends of their processes.
	for (int round = 0; round < 3; round++)
		listener_pass_on(listener);
	if (children->runs_left)
		say("warning: stopped after run %" PRIu64 " of %" PRIu64 "%s", recording->runs - children->runs_left,
		    recording->runs, progress->status ? ", which failed" : "");
	children->runs_left = 0;
	recording_finish(recording, collector, cpu_time_of_children());
}

static char *link_variable(const struct recording *recording, const struct engine *engine,
                           const struct listener *listener)
{
	const struct options *options = &recording->options;
	struct agent_settings settings = {.clock = engine->clock.source,
	                                  .period = options_period(options),
	                                  .switch_cost = engine->clock.switch_cost,
	                                  .max_frames = options->max_frames,
	                                  .max_samples = options->max_samples,
	                                  .collector_pid = getpid(),
	                                  .events = options->events.group,
	                                  .leaves_runtimes = recording->leaves_runtimes,
	                                  .has_ring = engine->ring != NULL,
	                                  .is_wall_clock = options->mode == MODE_WALL,
	                                  .heap_interval = options->heap_interval};
	return engine->offers_agent ? listener_variable(listener, &settings) : NULL;
}

int collect(struct recording *recording)
{
	progress = recording->progress;
	// Keeps `pkill sonde` from looking like a signal to the whole group.
	prctl(PR_SET_NAME, "collector");
	prctl(PR_SET_CHILD_SUBREAPER, 1);
	struct error error;
	struct log_file log;
	struct engine engine;
	if (!engine_choose(recording, &engine))
		return EXIT_OWN_FAILURE;
	struct listener *listener = listener_open(&error);
	if (!listener)
		say("%s", error.text);
	if (!listener || !recording_open(recording, &log))
		return EXIT_OWN_FAILURE;
	// With no task event left anywhere, the kernel takes milliseconds over the next one.
	int warm_event = engine.clock.source == CLOCK_TIMERS
	                     ? -1
	                     : task_clock_open(engine.clock.source, gettid(), SECOND, SIGPROF, 0);

	struct children children = {recording, &engine, link_variable(recording, &engine, listener),
	                            .runs_left = recording->runs};
	int failure = start_run(&children);
	if (failure) {
		log_file_abandon(&log);
		control_close(&recording->control);
		return failure;
	}
	log_file_commit(&log);
	children.changes = take_signals();
	char *command = quote_command(recording->command);
	struct collector *collector =
	    recording_collector(recording, &engine, log.output, command, progress->program);
	collector_expect_process(collector, progress->program, recording->program);
	record(&children, listener, collector);
	free(command);
	free(children.link_variable);
	listener_close(listener);
	engine_free(&engine);
	close(warm_event);
	for (reap(&children); !is_over(&children); reap(&children)) {
		poll(&(struct pollfd){children.changes, POLLIN, 0}, 1, 200);
		control_serve(&recording->control, NULL);
		progress->heartbeat = clock_now();
	}
	control_close(&recording->control);
	return 0;
}
