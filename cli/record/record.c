#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cli/commands.h"
#include "cli/common/arguments.h"
#include "cli/record/recording.h"

enum {
	OPTION_WALL = 256,
	OPTION_MAX_FRAMES,
	OPTION_MAX_SAMPLES,
	OPTION_ENGINE,
	OPTION_WAIT_ALL,
	OPTION_NO_RUNTIME_HOOKS,
	OPTION_COUNTERS,
	OPTION_PAUSED,
	OPTION_CONTROL,
	OPTION_ROTATE,
	OPTION_KEEP,
	OPTION_PUSH,
	OPTION_LABEL,
	OPTION_PUSH_COMMANDS,
	OPTION_CGROUP,
	OPTION_HEAP,
	OPTION_HEAP_INTERVAL
};

static const char usage[] =
    "Usage: sonde record [OPTIONS] -- COMMAND [ARGUMENT]...\n"
    "       sonde record [OPTIONS] (-p PID[,PID]... | --cgroup PATH | -a)\n"
    "\n"
    "Runs the command, samples all its threads and children, and exits as it did.\n"
    "\n"
    "  -o, --output FILE     the log (default " DEFAULT_LOG "); an older one is kept as\n"
    "                        FILE.old; a name ending in .mlpd selects Mono's format\n"
    "  -F, --frequency HZ    samples a second for each thread (default 1000)\n"
    "      --wall            sample by wall-clock time, to see waits too\n"
    "      --heap            also sample allocations, to see what is live and what leaks\n"
    "      --heap-interval BYTES\n"
    "                        a sample for about this many (default 512K; 1 for all)\n"
    "  -e, --events EVENTS   sample by the first of these instead, and read the others\n"
    "                        at each sample; 'sonde events' lists them\n"
    "  -c, --period COUNT    a sample for about this many of the first event\n"
    "  -p, --pid PID         attach to running processes and their children, until\n"
    "                        those named end, or Ctrl-C\n"
    "      --cgroup PATH     attach to all in a cgroup, such as a service or container\n"
    "  -a, --all             sample the whole machine, which needs root\n"
    "  -d, --duration SECONDS\n"
    "                        end the log after this long, and let the program run on\n"
    "      --counters        also log CPU use, memory, threads and network traffic\n"
    "      --wait-all        go on until the command's daemons have ended too\n"
    "      --no-runtime-hooks\n"
    "                        do not make Mono, Node, the JVM or .NET name their code\n"
    "      --max-frames N    keep the innermost N frames of a stack (default 2048)\n"
    "      --max-samples N   drop samples while N of one process wait to be written\n"
    "                        (default 1000 for each CPU; 0 for no limit)\n"
    "      --engine auto|agent|ring\n"
    "                        the agent is loaded into the program; the ring engine\n"
    "                        loads nothing, and shows the kernel's frames too\n"
    "\n"
    "Benchmarks:\n"
    "  -r, --runs N          run the command N times into one log, for 'sonde diff'\n"
    "      --paused          record nothing until the program or --control resumes\n"
    "      --control FIFO    take the lines pause, resume and next-run from it\n"
    "\n"
    "Services:\n"
    "      --rotate TIME     begin a new log this often, as in 60s, 5m or 1h\n"
    "      --keep N          delete all but the last N of those\n"
    "      --push URL        send each to Grafana Pyroscope (default: every 15s, keep 8)\n"
    "      --label KEY=VALUE a label for that, such as service_name=shop\n"
    "      --push-commands   send command lines too, which can hold secrets\n";

static bool parse_engine(struct recording *recording)
{
	static const char *const names[] = {
	    [ENGINE_AUTO] = "auto", [ENGINE_AGENT] = "agent", [ENGINE_RING] = "ring"};
	for (recording->engine = 0; recording->engine < COUNT_OF(names); recording->engine++)
		if (strcmp(optarg, names[recording->engine]) == 0)
			return true;
	say("there is no engine '%s'; use auto, agent or ring", optarg);
	return false;
}

static bool take_option(int option, struct recording *recording)
{
	struct options *options = &recording->options;
	switch (option) {
	case 'o':
		if (recording->is_for_top && recording->log_name) {
			say("'sonde top' writes no log; leave out -o, or use 'sonde record'");
			return false;
		}
		recording->log_name = optarg;
		return true;
	case 'e': return arguments_events(&recording->events);
	case 'c': return arguments_number("-c", 1, 1000 * SECOND, &recording->period);
	case 'p': return attach_take_pids(&recording->scope);
	case 'a': return recording->scope.is_whole_machine = true;
	case OPTION_CGROUP: return attach_take_cgroup(&recording->scope);
	case 'F':
		return recording->has_frequency = arguments_number("-F", 1, HIGHEST_FREQUENCY, &options->frequency);
	case 'd': return arguments_duration("-d", &recording->duration);
	case 'r': return arguments_number("-r", 1, 100000, &recording->runs);
	case OPTION_PAUSED: return recording->starts_paused = true;
	case OPTION_CONTROL: recording->control.path = optarg; return true;
	case OPTION_ROTATE: return arguments_duration("--rotate", &recording->rotation.interval);
	case OPTION_KEEP: return arguments_number("--keep", 1, 1000000, &recording->rotation.kept);
	case OPTION_PUSH: return push_target_take_url(&recording->push, optarg);
	case OPTION_LABEL: return push_target_take_label(&recording->push, optarg);
	case OPTION_PUSH_COMMANDS: return recording->push.sends_commands = true;
	case OPTION_WALL: options->mode = MODE_WALL; return true;
	case OPTION_HEAP: options->heap_interval = options->heap_interval ?: DEFAULT_HEAP_INTERVAL; return true;
	case OPTION_HEAP_INTERVAL:
		return arguments_bytes("--heap-interval", LARGEST_HEAP_INTERVAL, &options->heap_interval);
	case OPTION_NO_RUNTIME_HOOKS: return recording->leaves_runtimes = true;
	case OPTION_COUNTERS: options->trace.switches = TRACE_COUNTER; return true;
	case OPTION_WAIT_ALL: return recording->waits_for_all = true;
	case OPTION_MAX_FRAMES: return arguments_number("--max-frames", 1, INT_MAX, &options->max_frames);
	case OPTION_MAX_SAMPLES:
		return recording->has_max_samples =
		           arguments_number("--max-samples", 0, INT_MAX, &options->max_samples);
	case OPTION_ENGINE: return parse_engine(recording);
	default: return false;
	}
}

static const char *inconsistency_of_series(const struct recording *recording)
{
	bool rotates = recording->rotation.interval || recording->push.url;
	if (recording->is_for_top && (rotates || recording->runs > 1))
		return "'sonde top' writes no log; use 'sonde record' for -r, --rotate and --push";
	if (recording->runs > 1 && (scope_attaches(&recording->scope) || recording->duration || rotates))
		return "-r repeats a command into one log; leave out -p, -d, --rotate and --push";
	if ((rotates || recording->runs > 1) && log_dialect_of(recording->log_name, DIALECT_SONDE) == DIALECT_MLPD)
		return "-r, --rotate and --push need a .sonde log; name one with -o";
	if (recording->rotation.interval && recording->rotation.interval < SECOND / 10)
		return "that is too often for --rotate; give 0.1s or more";
	if (recording->push.url && recording->rotation.interval > 1800 * SECOND)
		return "Pyroscope takes nothing from over an hour ago; give --rotate 30m or less";
	if (recording->rotation.kept && !rotates)
		return "--keep counts rotated logs; add --rotate";
	if (recording->push.sends_commands && !recording->push.url)
		return "--push-commands is for Pyroscope; add --push URL";
	if (recording->push.labels.count && !recording->push.url)
		return "--label is for Pyroscope; add --push URL";
	return recording->starts_paused && !recording->control.path &&
	               (scope_attaches(&recording->scope) || recording->engine == ENGINE_RING)
	           ? "under the ring engine only a script can end --paused; add --control FIFO"
	           : NULL;
}

static const char *inconsistency_of_heap(const struct recording *recording)
{
	if (recording->is_for_top)
		return "'sonde top' shows no heap; use 'sonde record --heap'";
	if (scope_attaches(&recording->scope))
		return "--heap needs its hooks in the program from the start; use 'sonde record --heap -- COMMAND'";
	if (recording->engine == ENGINE_RING)
		return "--heap needs the agent; leave out --engine";
	return log_dialect_of(recording->log_name, DIALECT_SONDE) == DIALECT_MLPD
	           ? "--heap needs a .sonde log; name one with -o"
	           : NULL;
}

static const char *inconsistency_of(const struct recording *recording)
{
	const struct scope *scope = &recording->scope;
	if ((scope->pids.count > 0) + (scope->cgroup != NULL) + scope->is_whole_machine > 1)
		return "-p, --cgroup and -a each say what to record; give only one";
	if (!*recording->command && !scope_attaches(&recording->scope))
		return "there is no command to profile; use 'sonde record -- COMMAND', or -p PID";
	if (*recording->command && scope_attaches(&recording->scope))
		return "there is both a command and -p, --cgroup or -a; leave one out, and use -d to limit the time";
	if (scope_attaches(&recording->scope) && recording->engine == ENGINE_AGENT)
		return "the agent cannot be loaded into a running process; leave out --engine";
	if (scope_attaches(&recording->scope) && recording->waits_for_all)
		return "--wait-all goes with a command; leave it out with -p";
	if (recording->events.count && recording->options.mode == MODE_WALL)
		return "--wall samples by time and -e by an event; leave one out";
	if (recording->period && !recording->events.count)
		return "-c is the period of an event; name one with -e, or use -F";
	return recording->period && recording->has_frequency ? "-c and -F both set the pace; leave one out"
	                                                     : inconsistency_of_series(recording);
}

static int run(struct recording *recording)
{
	const char *inconsistency = inconsistency_of(recording);
	if (!inconsistency && recording->options.heap_interval)
		inconsistency = inconsistency_of_heap(recording);
	if (inconsistency) {
		say("%s", inconsistency);
		return EXIT_OWN_FAILURE;
	}
	if (recording->events.count)
		recording->options.mode = MODE_EVENT;
	// Events can come in bursts far beyond any frequency.
	if (recording->events.count && !recording->has_max_samples)
		recording->options.max_samples = 0;
	if (scope_attaches(&recording->scope))
		return attach(recording);
	int failure = launch_prepare(recording);
	return failure ? failure : supervise(recording);
}

static const char letters[] = "+:hao:F:d:e:c:p:r:";
static const struct option long_options[] = {
    {"output", required_argument, NULL, 'o'},
    {"frequency", required_argument, NULL, 'F'},
    {"duration", required_argument, NULL, 'd'},
    {"events", required_argument, NULL, 'e'},
    {"period", required_argument, NULL, 'c'},
    {"pid", required_argument, NULL, 'p'},
    {"cgroup", required_argument, NULL, OPTION_CGROUP},
    {"all", no_argument, NULL, 'a'},
    {"wall", no_argument, NULL, OPTION_WALL},
    {"heap", no_argument, NULL, OPTION_HEAP},
    {"heap-interval", required_argument, NULL, OPTION_HEAP_INTERVAL},
    {"counters", no_argument, NULL, OPTION_COUNTERS},
    {"wait-all", no_argument, NULL, OPTION_WAIT_ALL},
    {"no-runtime-hooks", no_argument, NULL, OPTION_NO_RUNTIME_HOOKS},
    {"max-frames", required_argument, NULL, OPTION_MAX_FRAMES},
    {"max-samples", required_argument, NULL, OPTION_MAX_SAMPLES},
    {"engine", required_argument, NULL, OPTION_ENGINE},
    {"runs", required_argument, NULL, 'r'},
    {"paused", no_argument, NULL, OPTION_PAUSED},
    {"control", required_argument, NULL, OPTION_CONTROL},
    {"rotate", required_argument, NULL, OPTION_ROTATE},
    {"keep", required_argument, NULL, OPTION_KEEP},
    {"push", required_argument, NULL, OPTION_PUSH},
    {"push-commands", no_argument, NULL, OPTION_PUSH_COMMANDS},
    {"label", required_argument, NULL, OPTION_LABEL},
    {"help", no_argument, NULL, 'h'},
    {0},
};

int record_end_of_options(int count, char **values)
{
	opterr = 0;
	while (getopt_long(count, values, letters, long_options, NULL) != ARGUMENTS_END)
		;
	return optind;
}

static int parse_and_run(int count, char **values, bool is_for_top)
{
	struct arguments arguments = {count, values, letters, long_options, usage};
	struct recording recording = {
	    .options = options_default(), .runs = 1, .is_for_top = is_for_top, .control.fifo = -1};
	int option;
	while ((option = arguments_next(&arguments)) != ARGUMENTS_END && take_option(option, &recording))
		;
	recording.command = values + optind;
	recording.log_name = recording.log_name ? recording.log_name : DEFAULT_LOG;
	int status = option == ARGUMENTS_END ? run(&recording) : EXIT_OWN_FAILURE;
	array_free(&recording.events);
	array_free(&recording.push.labels);
	array_free(&recording.scope.pids);
	free(recording.scope.cgroup);
	free(recording.agent);
	return status;
}

int command_record(int count, char **values)
{
	return parse_and_run(count, values, false);
}

int command_record_for_top(int count, char **values)
{
	return parse_and_run(count, values, true);
}
