#include <errno.h>
#include <string.h>
#include <sys/stat.h>

#include "base/text.h"
#include "cli/commands.h"
#include "cli/reading.h"

enum { OPTION_FORMAT = 256, OPTION_THREADS, OPTION_STATE };

static const char usage[] = "Usage: sonde export [FILE] --format folded [OPTIONS]\n"
                            "\n"
                            "Writes one line for each stack, as flame graph tools read it.\n"
                            "FILE is a .sonde or .mlpd log, or - for stdin (default " DEFAULT_LOG ").\n"
                            "\n"
                            "      --format folded   'root;...;leaf N', N being a number of sampling periods\n"
                            "  -o, --output OUT      write there instead of stdout\n"
                            "      --threads         begin each stack with its thread\n" STATE_OPTION_HELP;

struct request {
	struct view view;
	const char *format, *output;
	bool wants_threads;
};

// Returns whether to go on. If not, *status is the exit status.
static bool parse(const struct arguments *arguments, struct request *request, int *status)
{
	for (int option; (option = arguments_next(arguments)) != ARGUMENTS_END;) {
		switch (option) {
		case 'h': *status = fputs(usage, stdout) < 0; return false;
		case 'o': request->output = strcmp(optarg, "-") == 0 ? NULL : optarg; break;
		case OPTION_FORMAT: request->format = optarg; break;
		case OPTION_THREADS: request->wants_threads = true; break;
		case OPTION_STATE:
			if (!reading_parse_states(optarg, &request->view.filter))
				return false;
			break;
		default: return false;
		}
	}
	if (request->format ? strcmp(request->format, "folded") == 0
	                    : request->output && text_ends_with(request->output, ".folded"))
		return true;
	if (request->format)
		say("cannot export to '%s'; use --format folded", request->format);
	else
		say("no format was given; add --format folded");
	return false;
}

static FILE *open_output(const char *path, const char *log)
{
	struct stat of_output, of_log;
	if (!stat(path, &of_output) && !stat(log, &of_log) && of_output.st_dev == of_log.st_dev &&
	    of_output.st_ino == of_log.st_ino) {
		say("'%s' is the log itself; name another output", path);
		return NULL;
	}
	FILE *out = fopen(path, "we");
	if (!out)
		say("cannot write to '%s': %s; name another output with -o", path, strerror(errno));
	return out;
}

int command_export(int count, char **values)
{
	static const struct option options[] = {
	    {"format", required_argument, NULL, OPTION_FORMAT},
	    {"output", required_argument, NULL, 'o'},
	    {"threads", no_argument, NULL, OPTION_THREADS},
	    {"state", required_argument, NULL, OPTION_STATE},
	    {"help", no_argument, NULL, 'h'},
	    {0},
	};
	struct arguments arguments = {count, values, ":ho:", options};
	struct request request = {.view.filter.states = ALL_STATES};
	struct view *view = &request.view;
	int status = EXIT_ERROR;
	const char *path = parse(&arguments, &request, &status) ? reading_log_path(&arguments) : NULL;
	struct profile *profile = path ? reading_open(path, &view->filter) : NULL;
	if (!profile)
		return status;
	view->profile = profile;
	view->out = request.output ? open_output(request.output, path) : stdout;
	if (view->out) {
		export_folded(view, request.wants_threads);
		status = reading_close_output(view->out, request.output ? request.output : "stdout");
	}
	profile_free(profile);
	return status;
}
