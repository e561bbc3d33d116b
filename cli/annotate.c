#include <unistd.h>

#include "base/text.h"
#include "cli/commands.h"
#include "cli/common/reading.h"
#include "report/annotate/annotation.h"

enum { OPTION_JSON = 256, OPTION_ALL };

static const char usage[] = "Usage: sonde annotate [FILE]... FUNCTION [OPTIONS]\n"
                            "\n"
                            "Shows a function's source lines and instructions, each with its share.\n"
                            "FUNCTION is a name as 'sonde report' shows it, or a part of one.\n"
                            "FILE is a .sonde or .mlpd log, perf.data, pprof or folded stacks, or - for\n"
                            "stdin. The default is the newer of " DEFAULT_LOG " and " MONO_DEFAULT_LOG ".\n"
                            "Several are merged.\n"
                            "\n"
                            "      --all             show the cold stretches too\n"
                            "      --json            all of it as JSON\n" FILTER_HELP;

static int show(const struct profile *profile, const char *name, bool wants_json, bool wants_all)
{
	uint32_t function = reading_find_function(profile, name);
	if (!function)
		return EXIT_ERROR;
	if (wants_json) {
		print_json(stdout, json_of_annotation(profile, function, NULL), JSON_INDENT(1));
	} else {
		struct terminal terminal = terminal_of(STDOUT_FILENO);
		struct annotation annotation = annotate(profile, &(struct filter){0}, function);
		print_annotation(stdout, &terminal, &annotation, wants_all);
		annotation_free(&annotation);
	}
	return result_close(stdout, NULL);
}

int command_annotate(int count, char **values)
{
	static const struct option options[] = {
	    {"json", no_argument, NULL, OPTION_JSON},
	    {"all", no_argument, NULL, OPTION_ALL},
	    {"help", no_argument, NULL, 'h'},
	    FILTER_OPTIONS,
	    {0},
	};
	struct arguments arguments = {count, values, ":h", options, usage};
	struct log_request request = {.selection.states = ALL_STATES};
	bool wants_json = false, wants_all = false;
	for (int option; (option = arguments_next(&arguments)) != ARGUMENTS_END;) {
		wants_json |= option == OPTION_JSON;
		wants_all |= option == OPTION_ALL;
		if (option != OPTION_JSON && option != OPTION_ALL && !reading_take_filter(option, &request))
			return EXIT_ERROR;
	}
	const char *name = values[--arguments.count];
	if (optind == count || text_ends_with(name, ".sonde") || text_ends_with(name, ".mlpd")) {
		say("name a function last, as in 'sonde annotate [FILE] main'; 'sonde report' lists them");
		return EXIT_ERROR;
	}
	request.reading.code_of = name;
	struct profile *profile = reading_open(reading_logs(&arguments), &request);
	if (!profile)
		return EXIT_ERROR;
	int status = show(profile, name, wants_json, wants_all);
	profile_free(profile);
	return status;
}
