#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cli/arguments.h"
#include "cli/commands.h"
#include "cli/record/recording.h"

enum { OPTION_WALL = 256, OPTION_MAX_FRAMES, OPTION_MAX_SAMPLES, OPTION_ENGINE, OPTION_WAIT_ALL };

static const char usage[] =
    "Usage: sonde record [OPTIONS] -- COMMAND [ARGUMENT]...\n"
    "\n"
    "Runs the command, samples all its threads and children, and exits as it did.\n"
    "\n"
    "  -o, --output FILE     the log (default " DEFAULT_LOG "); an older one is kept as\n"
    "                        FILE.old; a name ending in .mlpd selects Mono's format\n"
    "  -F, --frequency HZ    samples a second for each thread (default 1000)\n"
    "      --wall            sample by wall-clock time, to see waits too\n"
    "  -d, --duration SECONDS\n"
    "                        end the log after this long, and let the command run on\n"
    "      --wait-all        go on until the command's daemons have ended too\n"
    "      --max-frames N    keep the innermost N frames of a stack (default 2048)\n"
    "      --max-samples N   drop samples while N of one process wait to be written\n"
    "                        (default 1000 for each CPU; 0 for no limit)\n"
    "      --engine auto|agent\n";

static bool parse_duration(uint64_t *duration)
{
	char *unit;
	double seconds = strtod(optarg, &unit);
	if ((!*unit || strcmp(unit, "s") == 0) && seconds >= 0.001 && seconds <= 1e9) {
		*duration = (uint64_t)(seconds * SECOND);
		return true;
	}
	say("'%s' is no value for -d; give a number of seconds, such as 30 or 0.5", optarg);
	return false;
}

static bool take_option(int option, struct recording *recording)
{
	struct options *options = &recording->options;
	switch (option) {
	case 'o': recording->log_name = optarg; return true;
	case 'F': return arguments_number("-F", 1, HIGHEST_FREQUENCY, &options->frequency);
	case 'd': return parse_duration(&recording->duration);
	case OPTION_WALL: options->mode = MODE_WALL; return true;
	case OPTION_WAIT_ALL: return recording->waits_for_all = true;
	case OPTION_MAX_FRAMES: return arguments_number("--max-frames", 1, INT_MAX, &options->max_frames);
	case OPTION_MAX_SAMPLES: return arguments_number("--max-samples", 0, INT_MAX, &options->max_samples);
	case OPTION_ENGINE:
		if (strcmp(optarg, "auto") == 0 || strcmp(optarg, "agent") == 0)
			return true;
		say("this sonde has no engine '%s'; use auto or agent", optarg);
		return false;
	default: return false;
	}
}

int command_record(int count, char **values)
{
	static const struct option options[] = {
	    {"output", required_argument, NULL, 'o'},
	    {"frequency", required_argument, NULL, 'F'},
	    {"duration", required_argument, NULL, 'd'},
	    {"wall", no_argument, NULL, OPTION_WALL},
	    {"wait-all", no_argument, NULL, OPTION_WAIT_ALL},
	    {"max-frames", required_argument, NULL, OPTION_MAX_FRAMES},
	    {"max-samples", required_argument, NULL, OPTION_MAX_SAMPLES},
	    {"engine", required_argument, NULL, OPTION_ENGINE},
	    {"help", no_argument, NULL, 'h'},
	    {0},
	};
	struct arguments arguments = {count, values, "+:ho:F:d:", options};
	struct recording recording = {.options = options_default(), .log_name = DEFAULT_LOG};
	for (int option; (option = arguments_next(&arguments)) != ARGUMENTS_END;) {
		if (option == 'h')
			return fputs(usage, stdout) < 0;
		if (!take_option(option, &recording))
			return EXIT_OWN_FAILURE;
	}
	if (optind == count) {
		say("there is no command to profile; use 'sonde record -- COMMAND'");
		return EXIT_OWN_FAILURE;
	}
	recording.command = values + optind;
	int failure = launch_prepare(&recording);
	int status = failure ? failure : supervise(&recording);
	free(recording.agent);
	return status;
}
