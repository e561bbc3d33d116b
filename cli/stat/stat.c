#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#include "base/system/files.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/common/arguments.h"
#include "cli/common/child.h"
#include "cli/common/output.h"
#include "cli/stat/measurement.h"

#define DEFAULT_EVENTS \
	"task-clock,context-switches,cpu-migrations,page-faults,cycles,instructions,branches,branch-misses"

enum { OPTION_JSON = 256, MOST_RUNS = 100000 };

static const char usage[] = "Usage: sonde stat [OPTIONS] -- COMMAND [ARGUMENT]...\n"
                            "       sonde stat [OPTIONS] -p PID\n"
                            "\n"
                            "Counts events in all threads and children, and prints the counts on stderr.\n"
                            "\n"
                            "  -e, --events EVENTS   with commas between; 'sonde events' lists them\n"
                            "  -r, --runs RUNS       run the command this often, and give the mean, the\n"
                            "                        deviation and the mean's 95% confidence interval\n"
                            "  -p, --pid PID         count in a running process, until it ends or Ctrl-C\n"
                            "  -d, --duration SECONDS\n"
                            "                        with -p, stop after this long\n"
                            "      --json            print JSON instead, on stdout\n"
                            "  -o, --output OUT      write there instead\n";

struct request {
	events_t events;
	uint64_t runs, duration;
	int pid;
	const char *output;
	bool wants_json;
	char **command;
};

static bool take_option(int option, struct request *request)
{
	switch (option) {
	case 'e': return arguments_events(&request->events);
	case 'r': return arguments_number("-r", 1, MOST_RUNS, &request->runs);
	case 'p': return arguments_pid(&request->pid);
	case 'd': return arguments_duration("-d", &request->duration);
	case 'o': request->output = optarg; return true;
	case OPTION_JSON: return request->wants_json = true;
	default: return false;
	}
}

static bool is_consistent(const struct request *request)
{
	const char *complaint =
	    !request->pid && !*request->command ? "there is nothing to count; use 'sonde stat -- COMMAND' or -p PID"
	    : request->pid && *request->command ? "there is both a command and -p; leave one out"
	    : request->pid && request->runs > 1 ? "-r repeats a command; leave it out with -p"
	    : request->duration && !request->pid ? "-d goes with -p; to cut a command short, use timeout(1)"
	                                         : NULL;
	return !complaint || complain("%s", complaint);
}

// One of the default events that cannot be had is only listed as such.
static bool choose_events(struct request *request, struct measurement *measurement)
{
	struct error error;
	bool are_default = !request->events.count,
	     works = !are_default || events_parse(DEFAULT_EVENTS, &request->events, &error);
	array_each (event, &request->events) {
		int refusal = are_default && measurement->events.count ? event_try(event, EVENT_COUNTED) : 0;
		if (refusal)
			array_push(&measurement->missing, {event->name, event_explain_refusal(event, refusal)});
		else if (works && (works = event_check(event, EVENT_COUNTED, &error)))
			array_push(&measurement->events, {*event, counter_for(event), .least_running_share = 1});
	}
	return works || complain("%s", error.text);
}

// An older file keeps its contents until there is something to replace them.
static FILE *open_output(const struct request *request)
{
	if (!request->output || strcmp(request->output, "-") == 0)
		return request->output || request->wants_json ? stdout : stderr;
	struct error error;
	FILE *out = open_output_stream(request->output, true, &error);
	if (!out)
		say("cannot write to '%s': %s; name another output with -o", request->output, error.text);
	return out;
}

static int measure(const struct request *request, struct measurement *measurement, FILE *out)
{
	bool works = !request->pid || measure_process(measurement, request->pid, request->duration);
	if (!request->pid)
		measurement->command = quote_command(request->command);
	while (works && measurement->elapsed.count < request->runs && !measurement->exit_status &&
	       !measurement->is_interrupted)
		works = measure_command(measurement, request->command);
	if (!works)
		return EXIT_ERROR;
	if (out != stdout && out != stderr && ftruncate(fileno(out), 0) && errno != EINVAL)
		say("cannot empty '%s': %s; the counts follow what it had", request->output, strerror(errno));
	text_make_printable(measurement->command);
	(request->wants_json ? measurement_print_json : measurement_print_text)(measurement, out);
	if (measurement->exit_status)
		say("the command failed with status %d in run %zu; the counts include that run",
		    measurement->exit_status, measurement->elapsed.count);
	else if (measurement->elapsed.count < request->runs)
		say("a signal stopped the runs after %zu of %" PRIu64, measurement->elapsed.count, request->runs);
	else
		return 0;
	return EXIT_ERROR;
}

static void free_measurement(struct measurement *measurement)
{
	array_each (counted, &measurement->events)
		array_free(&counted->values);
	array_free(&measurement->events);
	array_free(&measurement->missing);
	array_free(&measurement->elapsed);
	free(measurement->command);
}

int command_stat(int count, char **values)
{
	static const struct option options[] = {
	    {"events", required_argument, NULL, 'e'}, {"runs", required_argument, NULL, 'r'},
	    {"pid", required_argument, NULL, 'p'},    {"duration", required_argument, NULL, 'd'},
	    {"output", required_argument, NULL, 'o'}, {"json", no_argument, NULL, OPTION_JSON},
	    {"help", no_argument, NULL, 'h'},         {0},
	};
	struct arguments arguments = {count, values, "+:he:r:p:d:o:", options, usage};
	struct request request = {.runs = 1};
	struct measurement measurement = {0};
	int option;
	while ((option = arguments_next(&arguments)) != ARGUMENTS_END && take_option(option, &request))
		;
	request.command = values + optind;
	FILE *out = option == ARGUMENTS_END && is_consistent(&request) && choose_events(&request, &measurement)
	                ? open_output(&request)
	                : NULL;
	int status = out ? measure(&request, &measurement, out) : EXIT_ERROR;
	if (out && out != stderr && result_close(out, request.output ? request.output : "stdout"))
		status = EXIT_ERROR;
	free_measurement(&measurement);
	array_free(&request.events);
	return status;
}
