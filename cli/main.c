#include <stdio.h>
#include <string.h>

#include "base/error.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/push/secrets.h"

static const struct {
	const char *name, *summary;
	int (*run)(int count, char **arguments);
} commands[] = {
    {"record", "profile a command or a running process into " DEFAULT_LOG, command_record},
    {"report", "show where the time went", command_report},
    {"annotate", "show one function's source lines and instructions", command_annotate},
    {"export", "write a page with a flame graph, or another tool's format", command_export},
    {"diff", "compare two sets of runs, and fail on a regression", command_diff},
    {"top", "show the hottest functions live", command_top},
    {"stack", "show each thread's stack and wait, of a process or a core file", command_stack},
    {"stat", "count events over a command or in a running process", command_stat},
    {"coverage", "sum up and convert the coverage of Mono programs", command_coverage},
    {"events", "list the events that can be sampled and counted here", command_events},
    {"doctor", "say what will work here, and what would lift each limit", command_doctor},
};

static void print_usage(FILE *out)
{
	fputs("sonde, a sampling profiler\n\n"
	      "  sonde record -- COMMAND && sonde report          find CPU hotspots\n"
	      "  sonde record --wall -- COMMAND && sonde report --waits\n"
	      "                                                   find why it waits\n"
	      "  sonde stack -p PID                               find where it is stuck\n"
	      "  sonde record --heap -- COMMAND && sonde report --event live\n"
	      "                                                   find why it grows\n\n"
	      "Commands:\n",
	      out);
	for (size_t i = 0; i < COUNT_OF(commands); i++)
		fprintf(out, "  %-9s %s\n", commands[i].name, commands[i].summary);
	fputs("\n'sonde COMMAND --help' lists its options.\n", out);
}

int main(int count, char **arguments)
{
	if (count < 2) {
		print_usage(stderr);
		return EXIT_ERROR;
	}
	secrets_take_from_environment();
	const char *name = arguments[1];
	bool wants_help = strcmp(name, "help") == 0 || strcmp(name, "--help") == 0 || strcmp(name, "-h") == 0;
	for (size_t i = 0; i < COUNT_OF(commands); i++) {
		if (strcmp(name, commands[i].name) == 0)
			return commands[i].run(count - 1, arguments + 1);
		if (wants_help && count > 2 && strcmp(arguments[2], commands[i].name) == 0)
			return commands[i].run(2, (char *[]){arguments[2], (char *)"--help", NULL});
	}
	if (wants_help) {
		print_usage(stdout);
		return 0;
	}
	if (strcmp(name, "--version") == 0) {
		puts("sonde " SONDE_VERSION);
		return 0;
	}
	for (size_t i = 0; i < COUNT_OF(commands); i++) {
		if (text_distance(name, commands[i].name) <= 2) {
			say("unknown command '%s'; did you mean 'sonde %s'?", name, commands[i].name);
			return EXIT_ERROR;
		}
	}
	say("unknown command '%s'; to profile a program use 'sonde record -- COMMAND', or see 'sonde --help'",
	    name);
	return EXIT_ERROR;
}
